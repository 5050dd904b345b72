"""Rank the forecaster's public answers with py-tgb's evaluator, and compare with its own ranks."""

import numpy as np
from forecaster_stream import parser, periods
from horocast.forecaster.view import EXAM_DEPTH
from tgb.linkproppred.evaluate import Evaluator

from horocast.streams.settings import Settings


def reciprocal_ranks(forecaster, edges, known):
    """For a graph of one node type, whose first `known` nodes are candidates."""
    evaluator = Evaluator("tkgl-icews")
    source, relation, target = edges.T
    nodes, answers = np.append(source, target), np.append(target, source)
    directed = np.append(2 * relation, 2 * relation + 1)
    ranked = forecaster.rank(nodes, directed, EXAM_DEPTH)
    for i, answer in enumerate(answers):
        listed = ranked.nodes[i] >= 0
        if answer >= known or not listed.any():
            yield 0.0
            continue
        scores = np.zeros(known)
        scores[ranked.nodes[i, listed]] = ranked.score[i, listed]
        true = answers[(nodes == nodes[i]) & (directed == directed[i]) & (answers < known)]
        given = {"y_pred_pos": scores[[answer]], "y_pred_neg": np.delete(scores, true)}
        yield float(evaluator.eval(given | {"eval_metric": ["mrr"]})["mrr"])


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--periods", type=int, default=30)
    options = arguments.parse_args()
    ours, theirs, known = [], [], 0
    for period, (stage, edges) in enumerate(periods(options.file, Settings.of(**vars(options)))):
        stage.exam, stage.forecasts = True, False
        if stage.report:
            ours.append(np.sort(1 / stage.report.exam.rank))
        if period == options.periods:
            break
        theirs.append(np.sort(list(reciprocal_ranks(stage.forecaster, edges, known))))
        known = max(known, edges[:, ::2].max() + 1)
    ours, theirs = np.concatenate(ours), np.concatenate(theirs[: len(ours)])
    print(f"{len(ours):,} queries: MRR {ours.mean():.6f} here, {theirs.mean():.6f} by py-tgb")
    print(f"largest difference in a reciprocal rank: {np.abs(ours - theirs).max():.6f}")


if __name__ == "__main__":
    main()
