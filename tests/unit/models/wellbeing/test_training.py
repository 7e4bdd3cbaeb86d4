import torch

from urbanlens.models.wellbeing.training import compute_balanced_weights


def test_balanced_weights_with_unequal_deciles_add_up_to_one_in_each():
    deciles = torch.tensor([[1.0], [1], [1], [9]])
    weights = compute_balanced_weights(deciles, torch.tensor([1.0, 1, 2, 1]))
    assert weights.tolist() == [0.25, 0.25, 0.5, 1]
