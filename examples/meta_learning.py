"""Learn features on which a ridge fit to five points can follow a new sine wave."""

import torch

import ridge_xp as rx

torch.manual_seed(0)
network = torch.nn.Sequential(
    torch.nn.Linear(1, 32), torch.nn.Tanh(), torch.nn.Linear(32, 16), torch.nn.Tanh()
)
log_alpha = torch.zeros((), requires_grad=True)


def error(tasks):
    """The error at 20 new points of fits to 5. Each task is a wave, and one column of y."""
    x = 6 * torch.rand(25, 1) - 3
    y = (1 + torch.rand(tasks)) * torch.sin(x + 2 * torch.pi * torch.rand(tasks))
    features = network(x)
    head = rx.fit(features[:5], y[:5], log_alpha.exp())
    return torch.mean((head.predict(features[5:]) - y[5:]) ** 2)


@torch.no_grad()
def mean_error():
    return sum(error(16) for _ in range(20)) / 20


before = mean_error()
optimizer = torch.optim.Adam([*network.parameters(), log_alpha], lr=0.02)
for _ in range(150):
    optimizer.zero_grad()
    error(16).backward()
    optimizer.step()
print(f"mean squared error: {before:.2f} before training, {mean_error():.2f} after")
