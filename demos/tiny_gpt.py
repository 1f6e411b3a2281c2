"""A GPT on lists of Values, which learns to make up words like those in a text.

    python demos/tiny_gpt.py [TEXT_FILE]

With no file, it reads the help texts that ship with Python.
"""

import random
import re
import sys
from pathlib import Path
from pydoc_data.topics import topics

import micrograd_nn as mn

WIDTH, HEAD, POSITIONS, STEPS = 16, 4, 10, 12_000

text = (
    Path(sys.argv[1]).read_text("utf-8", "replace") if sys.argv[1:] else " ".join(topics.values())
)
words = sorted({word for word in re.findall(r"[^\W\d_]+", text.lower()) if len(word) < POSITIONS})
if not words:
    sys.exit(f"The text has no words of under {POSITIONS} letters.")
letters = [".", *sorted(set("".join(words)))]  # a full stop begins and ends each word
print(f"{len(words):,} words, {len(letters)} tokens")
random.seed(0)


def matrix(rows, columns):
    return [[mn.Value(random.gauss(0, 0.08)) for _ in range(columns)] for _ in range(rows)]


by_letter, by_place = matrix(len(letters), WIDTH), matrix(POSITIONS, WIDTH)
query, key, value, mix = (matrix(WIDTH, WIDTH) for _ in range(4))
up, down, output = matrix(4 * WIDTH, WIDTH), matrix(WIDTH, 4 * WIDTH), matrix(len(letters), WIDTH)
tables = [by_letter, by_place, query, key, value, mix, up, down, output]
parameters = [w for table in tables for row in table for w in row]
optimizer = mn.optimizers.Adam()


def linear(rows, x):
    return [mn.dot(row, x) for row in rows]


def add(a, b):
    return [x + y for x, y in zip(a, b, strict=True)]


def rms_norm(x):
    scale = (mn.dot(x, x) / len(x) + 1e-5) ** -0.5
    return [v * scale for v in x]


def gpt(tokens):
    """For each token, a score for every letter that could come next."""
    keys, values, scores = [], [], []
    for token, place in zip(tokens, by_place, strict=True):
        x = rms_norm(add(mn.take(by_letter, token), place))
        # Each head asks a question of the tokens so far, and blends their answers.
        question, blend = linear(query, x), []
        keys.append(linear(key, x))
        values.append(linear(value, x))
        for start in range(0, WIDTH, HEAD):
            head = slice(start, start + HEAD)
            shares = mn.softmax([mn.dot(k[head], question[head]) / HEAD**0.5 for k in keys])
            blend += linear(zip(*(v[head] for v in values), strict=True), shares)
        x = add(x, linear(mix, blend))
        x = add(x, linear(down, [h.relu() for h in linear(up, rms_norm(x))]))
        scores.append(linear(output, x))
    return scores


def padded(word):
    """One length for all words, so that one compiled step serves them all."""
    return [letters.index(letter) for letter in f".{word}".ljust(POSITIONS + 1, ".")]


@mn.jit
def step(tokens, length, learning_rate):
    loss = 0
    for i, scores in enumerate(gpt(tokens[:-1])):
        surprise = mn.logsumexp(scores) - mn.take(scores, tokens[i + 1])
        loss += mn.where(i <= length, surprise, 0) / (length + 1)
    for parameter in parameters:
        parameter.grad = 0.0
    loss.backward()
    optimizer.learning_rate = learning_rate
    optimizer.step(parameters)
    return loss.data


@mn.jit
def chances(tokens, place):
    return mn.softmax([score / 0.6 for score in mn.take(gpt(tokens[:-1]), place)])


losses = []
for done in range(1, STEPS + 1):
    word = random.choice(words)
    losses.append(step(padded(word), len(word), 0.005 * (1 - done / STEPS)))
    if done % (STEPS // 6) == 0:
        print(f"step {done:6,}: loss {sum(losses) / len(losses):.3f}")
        losses.clear()

for _ in range(12):
    word = ""
    while len(word) < POSITIONS and not word.endswith("."):
        word += random.choices(letters, chances(padded(word), len(word)))[0]
    print(" ", word.rstrip("."))
