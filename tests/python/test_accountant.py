"""The privacy accountant against Google's dp-accounting, and against the exact curve in 60 digits."""

import itertools
import subprocess

import dp_accounting as accounting
import mpmath
import pytest


def epsilons(root, settings):
    lines = "".join(f"{releases} {noise} {delta}\n" for releases, noise, delta in settings)
    done = subprocess.run(root / "build/bin/epsilon", input=lines, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def test_it_agrees_with_dp_accounting(root):
    grid = list(itertools.product([1, 20, 300], [4, 16, 100], [1e-3, 1e-5, 1e-8]))
    for (releases, noise, delta), ours in zip(grid, epsilons(root, grid), strict=True):
        theirs = accounting.pld.PLDAccountant(value_discretization_interval=min(ours, 1) / 500)
        theirs.compose(accounting.GaussianDpEvent(noise / 2), releases)  # Two uploads lie up to two clips apart.
        assert ours == pytest.approx(theirs.get_epsilon(delta), rel=0.02), (releases, noise, delta)


def test_one_release_is_never_reported_below_its_exact_cost(root):
    def delta_at(epsilon, noise):
        mu, epsilon = 2 / mpmath.mpf(noise), mpmath.mpf(epsilon)
        return mpmath.ncdf(mu / 2 - epsilon / mu) - mpmath.exp(epsilon) * mpmath.ncdf(-mu / 2 - epsilon / mu)

    grid = list(itertools.product([1], [1e-4, 0.01, 0.07, 0.5, 2, 30, 1000, 1e4], [1e-5, 1e-8, 1e-12]))
    with mpmath.workdps(60):
        for (_, noise, delta), ours in zip(grid, epsilons(root, grid), strict=True):
            assert delta_at(ours, noise) <= delta < delta_at(ours * (1 - 1e-5), noise), (noise, delta)
