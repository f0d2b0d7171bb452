import pytest

from tests.corpus.score import CORPUS, judged, precision_and_recall


@pytest.mark.parametrize(("outcome", "least"), [("failed", (0.99, 0.97)), ("empty", (0.9, 0.9))])
def test_the_rules_keep_their_accuracy(outcome, least):
    precision, recall = precision_and_recall(judged(CORPUS), outcome)
    assert precision >= least[0]
    assert recall >= least[1]
