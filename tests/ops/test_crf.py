"""CTC-CRF's denominator: the reference against enumeration, and the fast passes against the reference."""

import os
import subprocess
import sys
from itertools import groupby, product

import numpy as np
import pytest
import torch

from asrkit.ngram.automaton import unit_automaton
from asrkit.ngram.backoff import score_sentences
from asrkit.ngram.corpus import number_words
from asrkit.ngram.kneser_ney import estimate
from asrkit.ops.crf import UnitGraph, log_partition


def sequences(tokens):
    rng = np.random.default_rng(0)
    return [rng.integers(1, tokens, rng.integers(9)).tolist() for _ in range(80)]


def tables(tokens, order, states):
    return tuple(map(torch.tensor, unit_automaton(sequences(tokens), tokens, order, states)))


def chance_of(labels, targets, chances):
    state, chance = 0, 1.0
    for token in [*labels, 0]:
        state, chance = targets[state, token], chance * chances[state, token]
    return chance


@pytest.mark.parametrize("order", [2, 3, 4])
def test_with_all_its_states_the_automaton_is_the_ngram_model(order):
    spelt = [" ".join(map(str, labels)) for labels in sequences(4)]
    model, automaton = estimate(number_words(spelt), order), tables(4, order, 1000)
    for labels in [], [2], [1, 1, 1, 1, 3], [3, 2, 1, 2, 3, 3]:
        expected = sum(score_sentences(model, [" ".join(map(str, labels))]))
        assert chance_of(labels, *automaton).log().item() == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("states", [1, 7, 20])
def test_with_fewer_states_it_is_still_a_distribution_over_all_tokens(states):
    targets, chances = unit_automaton(sequences(4), 6, 4, states)  # two tokens are never seen
    assert len(targets) == max(states, 6) and targets[:, 1:].min() > 0 and chances.min() > 0
    assert 0.9 < chances.sum(1).min() <= chances.sum(1).max() <= 1  # the rest is <unk>'s


@pytest.mark.parametrize(("order", "states", "frames"), [(2, 9, 5), (3, 6, 5), (4, 99, 6), (3, 99, 0)])
def test_the_reference_equals_the_sum_over_all_paths(order, states, frames):
    torch.manual_seed(0)
    automaton, logits = tables(3, order, states), 2 * torch.randn(1, 7, 3, dtype=torch.float64)
    log_probs, total = logits.requires_grad_().log_softmax(2), 0
    for path in product(range(3), repeat=frames):
        labels = [token for token, _ in groupby(path) if token]
        total += log_probs[0, range(frames), path].sum().exp() * chance_of(labels, *automaton)
    ours = log_partition(log_probs, torch.tensor([frames]), UnitGraph.of(*automaton), "reference")[0]
    found, expected = ((z, *torch.autograd.grad(z, logits, retain_graph=True)) for z in (ours, total.log()))
    torch.testing.assert_close(found, expected, atol=1e-6, rtol=0)


def compare_with_the_reference(backend, batch, frames, tokens, states, spread, device="cpu"):
    torch.manual_seed(0)
    graph, weights = UnitGraph.of(*tables(tokens, 4, states)), torch.rand(batch)
    logits = (spread * torch.randn(batch, frames, tokens)).requires_grad_()
    lengths = torch.linspace(frames, 0, batch).long()
    ours = log_partition(
        logits.to(device).log_softmax(2), lengths.to(device), graph.to(device), backend
    ).cpu()
    exact = log_partition(logits.double().log_softmax(2), lengths, graph, "reference").float()
    found, expected = ((z, *torch.autograd.grad(z @ weights, logits)) for z in (ours, exact))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("case", [(1, 1, 2, 2, 1), (19, 30, 9, 60, 3), (3, 1500, 20, 100, 30)])
def test_the_cpu_pass_equals_the_reference(case):
    compare_with_the_reference("cpu", *case)


def test_the_triton_pass_equals_the_reference():
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        compare_with_the_reference("cuda", 5, 300, 60, 1100, 10, "cuda")
    else:  # Triton chooses its interpreter when it is imported
        subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


if __name__ == "__main__":
    from asrkit.ops.cuda import crf

    crf.PIECES = 1  # as few as the graph allows, so that a piece has several arcs
    compare_with_the_reference("cuda", 3, 5, 5, 37, 3)
