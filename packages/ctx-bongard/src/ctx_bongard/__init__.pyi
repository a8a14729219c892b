from .generator.canvas import render as render
from .generator.export import generate as generate
from .generator.generator import ProblemGenerator as ProblemGenerator
from .induction.rules.classifier import Rules as Rules
from .induction.rules.explanation import Rule as Rule
from .induction.solving import Solution as Solution
from .induction.solving import solve as solve
from .trainers.authors import import_checkpoint as import_checkpoint
