"""What `qasearch check` says of a data file."""

from typing import Any

import numpy as np

from qa_models.data.reading import Reading


def summarise(reading: Reading) -> dict[str, Any]:
    questions = reading.questions
    unanswerable = sum(1 for question in questions if not question.answers)
    return {
        "questions": len(questions),
        "contexts": len(questions.contexts),
        "articles": len({question.title for question in questions} - {""}),
        "unanswerable": unanswerable,
        "unanswerable_share": unanswerable / len(questions),
        "context_words": _lengths(list(questions.contexts)),
        "question_words": _lengths([question.text for question in questions]),
        "answer_words": _lengths([question.answers[0].text for question in questions if question.answers]),
        "moved_offsets": reading.moved_offsets,
        "generated_ids": reading.generated_ids,
        "repeated_questions": len(questions) - len({(q.context, q.text) for q in questions}),
        "answers_not_in_context": reading.lost_answers,
    }


def _lengths(texts: list[str]) -> dict[str, int]:
    counts = [len(text.split()) for text in texts] or [0]
    median, most, longest = np.percentile(counts, [50, 95, 100], method="higher").tolist()
    return {"median": median, "95th percentile": most, "longest": longest}
