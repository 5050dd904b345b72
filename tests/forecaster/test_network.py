"""The hand-written arithmetic, against numpy and against finite differences."""

import numpy as np
import pytest

from horocast.forecaster.optimiser import flat
from horocast.forecaster.queries import Answers
from horocast.forecaster.ranker import layout, passes
from tests.forecaster.streams import everything, habits, ids, link, observe, spread, trained


@pytest.fixture(scope="module")
def example():
    """A forecaster whose answers come from the weights that it trains, and one query's gradient."""
    forecaster = trained(12, names=[f"{'abc'[n % 3] * 3} team" for n in range(40)])
    ranker, (source, relation, target) = forecaster.model, habits(11)[0]
    network = ranker.period.answering
    # The hyperbolic distance is an input that passes no gradient back.
    network.shared["first"][0, layout.ETH_DISTANCE] = network.shared["direct"][
        0, layout.ETH_DISTANCE - layout.DIRECT
    ] = 0
    # Nor does the chance of the rest pass one back to the candidates.
    network.shared["rest"] = 0
    network.shared["last"] += 0.3
    network.shared["attention"] += 0.05
    gradient = layout.Parameters(*(np.zeros_like(part) for part in ranker.period.gradient))
    tables = {name: np.zeros_like(ranker.rows[name].values) for name in ("words", "nodes")}
    rows = layout.RowGradients(**tables, touched=np.zeros(99, np.int32))
    ranking = ranker._ranking(forecaster.reader.moment(), network, network, -1)
    answers = Answers.each(ids(source), ids(2 * relation), ids(target))
    passes.add_gradients(ranking, ranker._space(), answers, 0, 1, gradient, rows)

    def loss():
        ranker.release(ids())  # so that no portrait is remembered
        return -np.log(link(forecaster, source, relation, target)[0].score[0, 0])

    pairs = {
        name: (network.shared[name], gradient.shared[name]) for name in network.shared.dtype.names
    }
    pairs["relations"] = network.relations, gradient.relations
    return loss, pairs | {name: (ranker.rows[name].values, table) for name, table in tables.items()}


@pytest.mark.parametrize("name", [*layout.WEIGHTS_RECORD.names, "relations", "words", "nodes"])
def test_each_gradient_is_the_slope_of_the_loss(example, name):
    loss, pairs = example
    weights, gradient = pairs[name]
    direction = gradient.copy()
    if name in ("first", "direct"):
        direction[0, layout.ETH_DISTANCE - layout.DIRECT * (name == "direct")] = 0
    length, before, losses = np.linalg.norm(direction), weights.copy(), []
    # Scores are rounded, so a shallow slope needs a longer step to show.
    reach = np.clip(0.0005 / length, 0.002, 0.05)
    for step in (reach, -reach):
        weights[:] = before + step * direction / length
        losses.append(loss())
    weights[:] = before
    # Candidates of negligible chance are left out of the portraits' gradient.
    assert (losses[0] - losses[1]) / (2 * reach) == pytest.approx(length, rel=0.05)


def test_a_step_that_is_not_finite_changes_nothing_and_is_counted():
    forecaster = trained()
    observe(forecaster, habits(6), spread(6, 60))
    before, live = everything(forecaster), forecaster.model.live
    flat(live.gradient.shared)[3] = np.nan
    live.step(1)
    assert forecaster.counts()["undone"] == 1
    np.testing.assert_array_equal(everything(forecaster).score, before.score)
