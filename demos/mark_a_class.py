"""Mark thirty simulated submissions, each worked on a calculator to four digits a step."""

import math
import random

import micrograd_nn as mn

QUESTION = {"x": 1.5, "y": 1.0, "w": -0.8, "b": 0.3}
REQUIRED = ["a", "deda", "dadz", "dedw", "dedb"]
HABITS = ["careful"] * 5 + ["loses the sign", "forgets the 2", "squashes twice", "stops early"]


def model_answer():
    x, y, w, b = map(mn.Value, QUESTION.values())
    z = w * x + b
    a = mn.sigmoid(z)
    e = (y - a) ** 2
    mn.label(locals())
    return e


def rounded(number):
    return float(f"{number:.4g}")


def sigmoid(z):
    return rounded(1 / rounded(1 + rounded(math.exp(-z))))


def submission(habit):
    x, y, w, b = QUESTION.values()
    a = sigmoid(w * x + b)
    deda = rounded({"loses the sign": 2, "forgets the 2": -1}.get(habit, -2) * (y - a))
    s = sigmoid(a) if habit == "squashes twice" else a
    dadz = rounded(s * (1 - s))
    if habit == "stops early":
        return {"a": a, "deda": deda, "dadz": dadz}
    db = rounded(deda * dadz)
    return {"a": a, "deda": deda, "dadz": dadz, "db": db, "dw": rounded(db * x)}


def marked():
    e, habits = model_answer(), random.Random(0).choices(HABITS, k=30)
    return [(habit, mn.check_derivation(e, submission(habit), REQUIRED)) for habit in habits]


if __name__ == "__main__":
    reports = [report for _, report in marked()]
    print("student  score  first mistake  missing")
    for number, report in enumerate(reports, 1):
        mistake, missing = report.first_wrong or "", ", ".join(report.missing)
        print(f"{number:7}  {report.score:5.0%}  {mistake:13}  {missing}".rstrip())
    print(f"\nFeedback for the lowest score:\n{min(reports, key=lambda report: report.score)}")
