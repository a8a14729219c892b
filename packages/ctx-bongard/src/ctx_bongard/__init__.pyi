from .generator.canvas import render as render
from .generator.export import generate as generate
from .generator.generator import ProblemGenerator as ProblemGenerator
from .trainers.authors import import_checkpoint as import_checkpoint
