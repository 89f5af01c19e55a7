"""Six small architectures that learn one task: a fixed random teacher's class for a row of tokens, with some noise."""

import torch
from torch import Tensor, nn

TOKENS, LENGTH, EXPERTS, RANK = 24, 6, 4, 4
TEACHER = torch.randn(LENGTH, TOKENS, TOKENS, generator=torch.Generator().manual_seed(0))


def batch(size: int, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    tokens = torch.randint(TOKENS, (size, LENGTH), generator=generator)
    scores = TEACHER[range(LENGTH), tokens].sum(1) + 2 * TEACHER[-1, tokens[:, -1]]
    return tokens, (scores + torch.randn(scores.shape, generator=generator)).argmax(1)


class Attention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        return self.out(nn.functional.scaled_dot_product_attention(*self.qkv(x).chunk(3, -1)))


class Convolution(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.conv, self.bn = nn.Conv1d(width, width, 3, padding=1, bias=False), nn.BatchNorm1d(width)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn(self.conv(x.mT)).relu().mT


class Recurrence(nn.GRU):
    def __init__(self, width: int) -> None:
        super().__init__(width, width, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x)[0]


class Experts(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.router = nn.Linear(width, EXPERTS, bias=False)
        self.experts = nn.Parameter(torch.randn(EXPERTS, width, width) / width**0.5)
        self.offsets = torch.zeros(EXPERTS)

    def forward(self, x: Tensor) -> Tensor:
        shares = (self.router(x) + self.offsets.to(x)).softmax(-1)
        chosen = shares * (shares >= shares.topk(2).values[..., 1:])
        return torch.einsum("bte,bti,eio->bto", chosen, x, self.experts).relu()


class Adapted(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.base = nn.Linear(width, width).requires_grad_(False)
        self.lora_A, self.lora_B = nn.Linear(width, RANK, bias=False), nn.Linear(RANK, width, bias=False)
        nn.init.zeros_(self.lora_B.weight)

    def forward(self, x: Tensor) -> Tensor:
        return (self.base(x) + self.lora_B(self.lora_A(x))).tanh()


def feed_forward(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))


LAYERS = {
    "mlp": (feed_forward, feed_forward),
    "cnn": (Convolution, Convolution),
    "transformer": (Attention, feed_forward, Attention, feed_forward),
    "gru": (Recurrence,),
    "experts": (Experts, Experts),
    "lora": (Adapted, Adapted),
}


class Model(nn.Module):
    def __init__(self, architecture: str, width: int, is_tied: bool) -> None:
        super().__init__()
        self.wte = nn.Embedding(TOKENS, width)
        nn.init.normal_(self.wte.weight, std=width**-0.5)
        self.layers = nn.ModuleList(
            nn.ModuleDict({"norm": nn.LayerNorm(width), "body": layer(width)}) for layer in LAYERS[architecture]
        )
        self.norm, self.lm_head = nn.LayerNorm(width), nn.Linear(width, TOKENS, bias=False)
        if is_tied:
            self.lm_head.weight = self.wte.weight

    def forward(self, tokens: Tensor) -> Tensor:
        x = self.wte(tokens)
        for layer in self.layers:
            x = x + layer.body(layer.norm(x))
        return self.lm_head(self.norm(x[:, -1] + x.mean(1)))
