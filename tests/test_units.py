"""Which nodes count as the units of a layer."""

import micrograd_nn as mn
from micrograd_nn.derivation.units import layer_calls
from micrograd_nn.engine import history
from micrograd_nn.plots.inside import Inside


def test_an_activation_that_follows_belongs_to_its_neuron_unless_there_are_two():
    layer = mn.Layer(1, 2, nonlin=False, seed=0)
    outputs = [z.tanh() for z in layer(1.0)]
    (call,) = layer_calls(history(*outputs))
    assert call.outputs == outputs and call.activation == "tanh"
    sums = layer(1.0)
    (call,) = layer_calls(history(*(a for z in sums for a in (z.tanh(), z.relu()))))
    assert call.outputs == sums and call.activation == "linear"


def test_neurons_whose_weights_are_plain_numbers_are_still_a_layer():
    model = mn.MLP(1, [2, 1], "tanh", seed=0)
    for neuron in model.layers[0].neurons:
        neuron.w, neuron.b = [0.5], 0.0
    assert Inside(model, mn.datasets.beans()[0], None).names(0) == ["a1_1", "a2_1"]
