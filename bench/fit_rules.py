"""Fits the constants of `rules` to Bongard-Classic's odd problems and the tuned scenes.

python bench/fit_rules.py DATA
"""

import sys
from pathlib import Path

import torch
from rules_data import TUNED, classic, embedded, every_query, scene_problems, shown
from torch.nn import functional as F

import ctx_core
from ctx_bongard.induction.geometry import geometric_channels
from ctx_bongard.induction.rules.episode import Channels, Shortlist
from ctx_bongard.induction.rules.posterior import Constants, Posterior
from ctx_bongard.induction.rules.search import Candidates, Traits, candidates

STEPS, BATCH, SCENE_WEIGHT = 150, 512, 0.3
TRAITS, LISTED = len(Traits._fields), len(Shortlist._fields)


def searched(problems: torch.Tensor) -> list[torch.Tensor]:
    """For every episode: its shortlist, its candidates and its queries, all on the shortlisted channels alone."""
    channels, parts = Channels.of(geometric_channels(), torch.device("cpu")), []
    for support, labels, query in map(every_query, problems):
        shortlist = Shortlist.of(support, labels, channels)
        slots = torch.arange(shortlist.channel.shape[1]).expand_as(shortlist.channel)
        query = query.gather(2, shortlist.channel[:, None].expand(-1, 2, -1))
        parts.append([*shortlist._replace(channel=slots), *candidates(shortlist), query])
    return [torch.cat(each) for each in zip(*parts, strict=True)]


def log_loss(episodes: list[torch.Tensor], constants: Constants) -> torch.Tensor:
    rows = torch.randint(len(episodes[0]), (BATCH,))
    *parts, query = (each[rows] for each in episodes)
    logits = Posterior.of(Shortlist(*parts[:LISTED]), Candidates(*parts[LISTED:]), constants).logits(query, constants)
    return F.softplus(-logits * torch.tensor([1, -1])).mean()


def constants_of(vector: torch.Tensor) -> Constants:
    return Constants(Traits(*vector[:TRAITS]), *vector[TRAITS:].exp())


if __name__ == "__main__":
    torch.manual_seed(0)
    odd = searched(ctx_core.embed(classic(Path(sys.argv[1]), 1), "geometry").features.unflatten(0, (-1, 12)))
    tuned = searched(shown(embedded(scene_problems(TUNED, 120))))
    vector = torch.cat([torch.tensor(Constants().traits), torch.tensor(Constants()[1:]).log()]).requires_grad_()
    optimizer = torch.optim.Adam([vector], 0.05)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.01, STEPS)
    for _ in range(STEPS):
        optimizer.zero_grad()
        constants = constants_of(vector)
        (log_loss(odd, constants) + SCENE_WEIGHT * log_loss(tuned, constants)).backward()
        optimizer.step()
        schedule.step()
    fitted = constants_of(vector.detach())
    for name, value in (*fitted.traits._asdict().items(), *list(fitted._asdict().items())[1:]):
        print(f"{name}: {value:.2f}")
