"""One search done by qasearch and by the stock stack: the same space, trials, data and cores.

    python -m benchmarks.whole_search [--trials 9] [--questions 2000]

The stock side is Ray Tune with OptunaSearch and ASHAScheduler over Hugging Face's Trainer, as Ray's
docs and the question-answering example set them. It is given our rung score and our quiet Ray.
"""

import argparse
import tempfile
import time
from pathlib import Path

import search
from benchmarks.shared_data import TINY_BERT, data_path
from qa_models.data.questions import Questions
from qa_models.data.reading import read_file
from qa_models.yaml_files import dump_yaml
from search.ray_session import ray_session

RATES, WARMUP, DEV_QUESTIONS, LOOKS = (5e-5, 3e-3), (0.0, 0.3), 600, 3


def our_search(folder, trials, questions):
    space = {"model": "transformer", "encoder": TINY_BERT, "epochs": 1}
    space |= {"max_train_questions": questions, "max_dev_questions": DEV_QUESTIONS}
    space["learning_rate"] = {"low": RATES[0], "high": RATES[1], "log": True}
    space["warmup"] = {"low": WARMUP[0], "high": WARMUP[1]}
    (folder / "space.yaml").write_text(dump_yaml(space))
    data = {"train": data_path("squad/train.json"), "dev": folder / "held-out.json"}
    # Our side also scores its finalists on test questions, which the stock side never does.
    read_file(data_path("squad/dev.json")).questions.sample(2 * DEV_QUESTIONS).write_squad(data["dev"])
    status = search.run(folder / "space.yaml", folder / "run", trials=trials, **data)
    return status["best"]["metrics"]


def stock_trial(config, run, questions):
    import transformers
    from ray import tune

    from benchmarks.speed_peers import stock_arguments, stock_features, stock_model, stock_predict
    from qa_models.scoring import grade_candidates, model_scores

    train = Questions.read_written(run / "data/train.json").sample(questions)
    dev = Questions.read_written(run / "data/dev.json").sample(DEV_QUESTIONS)
    tokenizer, model = transformers.AutoTokenizer.from_pretrained(TINY_BERT), stock_model(TINY_BERT)

    class Reporting(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.global_step in [state.max_steps * look // LOOKS for look in range(1, LOOKS + 1)]:
                tune.report(model_scores(grade_candidates(dev, stock_predict(model, tokenizer, dev))))

    rows = [feature[0] for feature in stock_features(tokenizer, train, "max_length")]
    arguments = stock_arguments("cpu", num_train_epochs=1, weight_decay=0.01, **config)
    transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[Reporting()]).train()


def stock_search(folder, trials, questions):
    with ray_session(None):
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        scheduler = ASHAScheduler(max_t=LOOKS, grace_period=1, reduction_factor=3)
        results = tune.Tuner(
            tune.with_parameters(stock_trial, run=folder / "run", questions=questions),
            param_space={"learning_rate": tune.loguniform(*RATES), "warmup_steps": tune.uniform(*WARMUP)},
            tune_config=tune.TuneConfig(
                metric="f1_auc", mode="max", search_alg=OptunaSearch(seed=0), scheduler=scheduler, num_samples=trials
            ),
            run_config=tune.RunConfig(storage_path=str(folder / "tune"), verbose=0),
        ).fit()
        assert not results.num_errors, results.errors
        return results.get_best_result().metrics


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=9)
    parser.add_argument("--questions", type=int, default=2000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name, run in (("qasearch", our_search), ("stock", stock_search)):
            began = time.perf_counter()
            scores = run(Path(scratch), options.trials, options.questions)
            seconds = time.perf_counter() - began
            print(
                f"{name}: {seconds:.0f} s, f1_auc {scores['f1_auc']:.1f}, span_f1 {scores['span_f1']:.1f}", flush=True
            )
