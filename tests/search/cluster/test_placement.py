from search.cluster.placement import Capacity, Node, gpu_share, thread_count
from search.engine.jobs import Job
from search.store.manifest import Options
from search.strategy.trials import MemoryRetry, Trial


def test_gpu_shares_follow_measured_memory():
    small, large = {"model": "recurrent"}, {"model": "transformer"}
    trials = [Trial(0, settings=small, memory=0.09), Trial(1, settings=small), Trial(2, settings=large)]
    assert [gpu_share(Job("train", t.settings, t.number), trials, Options()) for t in trials] == [
        1 / 8,
        1 / 4,
        1,
    ]
    assert gpu_share(Job("train", large, 2), trials, Options(gpus_per_trial=0.5)) == 0.5
    assert (
        gpu_share(Job("train", small, 0, out_of_memory=MemoryRetry(alone=True)), trials, Options(gpus_per_trial=0.5))
        == 1
    )
    capacity = Capacity([Node(0, 0, 0), Node(32, 0, 1e11), Node(4, 1, 1e10), Node(16, 2, 1e10)], Options(), 1)
    assert [capacity.slots(share) for share in (1, 1 / 2, 1 / 8)] == [3, 6, 20]
    quarter, whole = Job("train", {}, gpus=0.25), Job("train", {}, gpus=1)
    assert capacity.fits(whole, [quarter] * 8) and not capacity.fits(whole, [quarter] * 9)


def test_cpu_trials_share_out_the_cores():
    cases = [
        (Node(2, 0, 2e10), 27),
        (Node(16, 0, 1e11), 100),
        (Node(16, 0, 1e11), 12),
        (Node(16, 0, 8e9), 100),
        (Node(16, 0, 1e11), 1),
    ]
    assert [thread_count([node], Options(trials=trials)) for node, trials in cases] == [1, 1, 4, 4, 16]
