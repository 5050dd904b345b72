import pytest
import torch
from torch.testing import assert_close

from horocast.forecaster.eth import geometry
from tests.forecaster.eth import paper


@pytest.fixture(params=[0.05, 1.0, 3.0])
def c(request):
    return torch.tensor([request.param], dtype=torch.float64)


@pytest.fixture
def vectors():
    noise = torch.Generator().manual_seed(0)
    return 0.3 * torch.randn(3, 50, 6, generator=noise, dtype=torch.float64)


def distance(x, v, c):
    cosh, spatial = geometry.lift(x, c)
    length = geometry.norm(v)
    return geometry.squared_distance(cosh, geometry.dot(spatial, v / length), length, c).sqrt()


def test_mobius_addition_is_eq_3(vectors, c):
    x, y, _ = geometry.exp0(vectors, c)
    assert_close(geometry.mobius_add(x, y, c)[0], paper.mobius_add(x[0], y[0], c))


def test_adding_the_opposite_on_the_left_cancels(vectors, c):
    x, y, _ = geometry.exp0(vectors, c)
    assert_close(geometry.mobius_add(-x, geometry.mobius_add(x, y, c), c), y)


def test_exp0_goes_twice_the_vectors_length(vectors, c):
    v = vectors[0]
    assert_close(distance(torch.zeros_like(v), v, c), 2 * geometry.norm(v))


def test_lifted_points_lie_on_the_hyperboloid(vectors, c):
    cosh, spatial = geometry.lift(geometry.exp0(vectors[0], c), c)
    assert_close(cosh**2 - geometry.dot(spatial, spatial), torch.ones_like(cosh))


def test_distance_is_a_metric(vectors, c):
    (u, v, w), (x, y, _) = vectors, geometry.exp0(vectors, c)
    assert distance(x, u, c).max() < 1e-4
    assert_close(distance(x, v, c), distance(y, u, c))
    assert (distance(x, w, c) <= distance(x, v, c) + distance(y, w, c)).all()


def test_a_flat_ball_is_euclidean(vectors):
    u, v, _ = vectors
    c = torch.tensor([1e-7], dtype=torch.float64)
    assert_close(distance(geometry.exp0(u, c), v, c), 2 * geometry.norm(u - v), atol=1e-5, rtol=0)


@pytest.mark.parametrize("scale", [0.0, 1e-20, 1.0, 1e6])
@pytest.mark.parametrize("sign", [1, -1])
def test_float32_stays_finite_at_the_origin_and_the_boundary(vectors, scale, sign):
    v, c = (scale * vectors[0]).float().requires_grad_(), torch.ones(1, requires_grad=True)
    x = geometry.mobius_add(geometry.exp0(v, c), geometry.exp0(sign * v, c), c)
    total = distance(x, v, c).square().sum()
    assert all(t.isfinite().all() for t in (total, *torch.autograd.grad(total, (v, c))))
