"""Keras's initializers, under both of their spellings."""

from ..training.initializers import (
    Constant,
    GlorotNormal,
    GlorotUniform,
    HeNormal,
    HeUniform,
    Ones,
    RandomNormal,
    RandomUniform,
    Zeros,
)

glorot_normal, glorot_uniform = GlorotNormal, GlorotUniform
he_normal, he_uniform = HeNormal, HeUniform
random_normal, random_uniform = RandomNormal, RandomUniform
constant, ones, zeros = Constant, Ones, Zeros
