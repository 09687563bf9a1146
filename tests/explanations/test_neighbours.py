from itertools import permutations

import pytest
import torch
from torch.nn.functional import cosine_similarity

from unhorse.explanations.neighbours import nearest, nearest_difference, towards

GENERATOR = torch.Generator().manual_seed(0)
TABLE, STEPS = torch.randn(30, 5, generator=GENERATOR), torch.randn(9, 5, generator=GENERATOR)


@pytest.mark.parametrize("scale", [0, 1e-8, 1, 3])
def test_nearest_equals_brute_force(scale):
    expected = [int((TABLE - TABLE[t] - scale * STEPS[t]).norm(dim=1).argmin()) for t in range(9)]
    found = nearest(TABLE, TABLE[:9], scale * STEPS).tolist()
    assert found == [-1 if row == token else row for token, row in enumerate(expected)]


@pytest.mark.parametrize("scale", [1e-25, 1])
def test_towards_equals_brute_force_however_small_the_step(scale):
    rows, cosines = towards(TABLE, TABLE[:9], scale * STEPS)
    for t in range(9):
        cosine, row = max(
            (float(cosine_similarity(TABLE[w] - TABLE[t], STEPS[t], 0)), w) for w in range(30) if w != t
        )
        expected = (row, cosine) if cosine > 0 else (-1, 0)  # A step away from every word points at none.
        assert (int(rows[t]), float(cosines[t])) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("block", [1, 7, 128])
def test_nearest_difference_equals_brute_force_at_any_block_size(block):
    every = torch.tensor(list(permutations(range(30), 2)))
    expected = cosine_similarity((TABLE[every[:, 1]] - TABLE[every[:, 0]])[None], STEPS[:, None], 2).max(1)
    pairs, cosines = nearest_difference(TABLE, STEPS, block)
    assert torch.equal(pairs, every[expected.indices])
    torch.testing.assert_close(cosines, expected.values)


def test_a_true_difference_is_found_and_no_step_names_nothing():
    table = torch.cat([TABLE, TABLE[:1]])  # Two words in one place have no direction between them.
    steps = torch.stack([0.01 * (TABLE[4] - TABLE[17]), torch.zeros(5)])
    assert nearest_difference(table, steps)[0].tolist() == [[17, 4], [-1, -1]]
    assert towards(table, table[[17, 0]], steps)[0].tolist() == [4, -1]
