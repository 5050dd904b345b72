"""Eq. 1 to 14 as printed, in float64, one node and one pair at a time."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def exp0(v, c):
    length = np.sqrt(c) * np.linalg.norm(v)
    return np.tanh(length) * v / length if length else v


def mobius_add(x, y, c):
    top = (1 + 2 * c * (x @ y) + c * (y @ y)) * x + (1 - c * (x @ x)) * y
    return top / (1 + 2 * c * (x @ y) + c**2 * (x @ x) * (y @ y))


def distance(x, y, c):
    return 2 / np.sqrt(c) * np.arctanh(np.sqrt(c) * np.linalg.norm(mobius_add(-x, y, c)))


def normalise(x, length):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * length / np.sqrt(x.shape[-1])


class Paper:
    def __init__(self, weights, architecture):
        self.a = architecture
        self.w = {name: np.asarray(value, np.float64) for name, value in weights.items()}

    def relation(self, key, directed):
        return self.w[f"relation.{key}"][directed // 2, directed % 2]

    def graph_layer(self, i, h, edges):
        w1, w2 = (self.w[f"encoder.layers.{i}.{name}.weight"] for name in ("neighbours", "loop"))
        out = np.zeros_like(h)
        for o in range(len(h)):
            messages = [
                w1 @ (h[s] + normalise(self.relation("vector", r), self.a.encoder_norm))
                for s, r, target in edges
                if target == o
            ]
            out[o] = sum(messages) / max(len(messages), 1) + w2 @ h[o]
        return np.where(out > 0, out, out * (1 / 8 + 1 / 3) / 2)

    def gru(self, x, h):
        xr, xz, xn, hr, hz, hn = (
            part
            for value, side in ((x, "ih"), (h, "hh"))
            for part in np.hsplit(
                value @ self.w[f"encoder.gru.weight_{side}"].T + self.w[f"encoder.gru.bias_{side}"],
                3,
            )
        )
        update = sigmoid(xz + hz)
        return (1 - update) * np.tanh(xn + sigmoid(xr + hr) * hn) + update * h

    def encode(self, window):
        h = normalise(self.w["node.vector"], self.a.encoder_norm)
        for edges in [] if self.a.ablation == "se" else window:
            x = h
            for i in range(self.a.layers):
                x = self.graph_layer(i, x, edges)
            x = normalise(x, self.a.encoder_norm)
            h = self.gru(h, x) if self.a.graph_is_state else self.gru(x, h)
            h = normalise(h, self.a.encoder_norm)
        return h * self.a.score_norm / self.a.encoder_norm

    def tangent(self, side, euclidean, h):
        if self.a.ablation == "tst":
            return h
        inner = self.w["score.tangent.weight"] @ (np.tanh(euclidean) * h)
        inner = np.maximum(inner, 0) if self.a.relu else inner
        return self.w[f"score.{side}_tangent.weight"] @ inner

    def score(self, h, q, r, a):
        w = self.w
        v = normalise(self.relation("vector", r), self.a.score_norm)
        a_e = w["score.candidate.weight"] @ h[a] + w["score.candidate.bias"]
        a_g = self.tangent("candidate", a_e, h[a])
        q_e = w["score.query.weight"] @ np.concatenate([h[q], v]) + w["score.query.bias"]
        q_g = self.tangent("query", q_e, h[q])
        if self.a.ablation == "q":
            q_e = q_g = h[q] + v
        c = np.log1p(np.exp(self.relation("curvature", r)[0]))
        moved = mobius_add(exp0(q_g, c), exp0(self.relation("shift", r), c), c)
        hyperbolic = -(distance(moved, exp0(a_g, c), c) ** 2) + w["node.bias"][[q, a]].sum()
        s_q, s_r = w["node.mixing"][q], self.relation("mixing", r)
        beta = {"beta0": 0, "beta1": 1, "beta-learned": sigmoid(s_q[0] + s_r[0])}.get(
            self.a.ablation, sigmoid(s_q @ s_r / self.a.dim)
        )
        return beta * hyperbolic + (1 - beta) * (q_e @ a_e)

    def scores(self, window, nodes, directed):
        h = self.encode(window)
        pairs = zip(nodes, directed, strict=True)
        return np.array([[self.score(h, q, r, a) for a in range(len(h))] for q, r in pairs])
