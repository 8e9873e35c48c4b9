"""The privacy accountant against Google's dp-accounting, and against the exact curve in 60 digits."""

import itertools
import subprocess

import dp_accounting as accounting
import mpmath
import pytest


def epsilons(root, settings, *flags):
    lines = "".join(" ".join(map(str, numbers)) + "\n" for numbers in settings)
    command = [root / "build/bin/epsilon", *flags]
    done = subprocess.run(command, input=lines, capture_output=True, text=True, check=True)
    return [float(word) for word in done.stdout.split()]


def test_it_agrees_with_dp_accounting(root):
    grid = list(itertools.product([1, 20, 300], [4, 16, 100], [1e-3, 1e-5, 1e-8]))
    for (releases, noise, delta), ours in zip(grid, epsilons(root, grid), strict=True):
        theirs = accounting.pld.PLDAccountant(value_discretization_interval=min(ours, 1) / 500)
        theirs.compose(accounting.GaussianDpEvent(noise / 2), releases)  # Two uploads lie up to two clips apart.
        assert ours == pytest.approx(theirs.get_epsilon(delta), rel=0.01), (releases, noise, delta)


def test_sampled_and_mixed_releases_agree_with_dp_accounting(root):
    alone = itertools.product([0.7, 1.1, 4], [0.002, 0.05, 0.5], [1, 40, 2000])
    mixed = [[(1.3, 0.05, 400), (9, 1, 1), (20, 1, 3)], [(2, 0.01, 5000), (1, 0.2, 10)], [(30, 1, 40), (6, 1, 1)]]
    grid = [(1e-5, [release]) for release in alone] + list(itertools.product([1e-3, 1e-5, 1e-8], mixed))
    lines = [(delta, *itertools.chain(*releases)) for delta, releases in grid]
    for (delta, releases), ours in zip(grid, epsilons(root, lines, "patients"), strict=True):
        theirs = accounting.pld.PLDAccountant(value_discretization_interval=ours / 5000)
        for noise, sampling, times in releases:
            theirs.compose(accounting.PoissonSampledDpEvent(sampling, accounting.GaussianDpEvent(noise)), times)
        assert ours == pytest.approx(theirs.get_epsilon(delta), rel=0.01), (delta, releases)


def test_one_release_is_never_reported_below_its_exact_cost(root):
    def delta_at(epsilon, noise):
        mu, epsilon = 2 / mpmath.mpf(noise), mpmath.mpf(epsilon)
        return mpmath.ncdf(mu / 2 - epsilon / mu) - mpmath.exp(epsilon) * mpmath.ncdf(-mu / 2 - epsilon / mu)

    grid = list(itertools.product([1], [1e-4, 0.01, 0.07, 0.5, 2, 30, 1000, 1e4], [1e-5, 1e-8, 1e-12]))
    with mpmath.workdps(60):
        for (_, noise, delta), ours in zip(grid, epsilons(root, grid), strict=True):
            assert delta_at(ours, noise) <= delta < delta_at(ours * (1 - 1e-5), noise), (noise, delta)
