"""Writes the benchmark's tasks as ONNX graphs, in the forms that general engines run best."""

import functools
import itertools

import numpy as np
import torch
from network_cases import TIME
from onnx import TensorProto, helper, numpy_helper

CALIBRATION_ROWS = 256
MICROSOFT = "com.microsoft"


class Graph:
    """Nodes over a state `x` of a fixed number of rows."""

    def __init__(self, work, int8):
        self.work, self.int8 = work, int8
        self.ranges = input_ranges(work) if int8 else None
        self.nodes, self.constants = [], {}
        self.names = (f"v{index}" for index in itertools.count())

    def add(self, operator, *inputs, **attributes):
        inputs = [each if isinstance(each, str) else self.constant(next(self.names), each) for each in inputs]
        self.nodes.append(helper.make_node(operator, inputs, [next(self.names)], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, name, value):
        if name not in self.constants:
            array = np.asarray(value, np.float32 if isinstance(value, float) else None)
            self.constants[name] = numpy_helper.from_array(array, name)
        return name

    def linear(self, x, weight, bias, member, layer):
        name = f"w{member}_{layer}"
        if not self.int8:
            return self.add("Gemm", x, self.constant(name, weight), bias, transB=1)
        low, high = self.ranges[member][layer]
        step = (high - low) / 255
        zero = np.uint8(round(-low / step))
        x = self.add("QuantizeLinear", x, step, zero)
        scales = np.abs(weight).max(axis=1) / 127
        integers = self.constant(name, np.round(weight.T / scales).astype(np.int8))
        zeros = np.zeros(len(scales), np.int8)
        if self.int8 == "fused":
            return self.add(
                "MatMulIntegerToFloat", x, integers, step, scales, zero, zeros, bias, domain=MICROSOFT
            )
        weight = self.add("DequantizeLinear", integers, scales, zeros, axis=1)
        return self.add("Add", self.add("MatMul", self.add("DequantizeLinear", x, step, zero), weight), bias)

    def mlp(self, x, member=0, t=None):
        network = self.work.networks[member]
        for layer, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
            if layer == 0 and t is not None:  # Time goes into the bias, which saves a concatenation.
                weight, bias = weight[:, :-1], self.add("Add", self.add("Mul", t, weight[:, -1]), bias)
            x = self.linear(x, weight, bias, member, layer)
            if layer == len(network.activations):
                return x
            name, slope = network.activations[layer]
            if name == "silu":
                x = self.add("Mul", x, self.add("Sigmoid", x))
            else:
                x = self.add("LeakyRelu", x, alpha=slope) if slope else self.add("Relu", x)

    def step(self, x, t):
        h = 1 / self.work.steps

        def advanced(factor, velocity, base=x):
            return self.add("Add", base, self.add("Mul", velocity, factor))

        total = slope = self.mlp(x, t=t)
        if self.work.method == "euler":
            return advanced(h, slope)
        for advance, weight in [(h / 2, 2.0), (h / 2, 2.0), (h, 1.0)]:
            slope = self.mlp(advanced(advance, slope), t=self.add("Add", t, advance))
            total = advanced(weight, slope, total)
        return advanced(h / 6, total)

    def moments(self, x):
        count = len(self.work.networks)
        members = [self.mlp(x, member) for member in range(count)]
        mean = self.add("Mul", self.add("Sum", *members), 1 / count)
        deviations = [self.add("Sub", member, mean) for member in members]
        squares = [self.add("Mul", deviation, deviation) for deviation in deviations]
        return [mean, self.add("Mul", self.add("Sum", *squares), 1 / (count - 1))]

    def loop(self, x, shape):
        """The whole rollout as one Loop node, whose body uses the outer graph's constants."""
        t = self.add("Mul", self.add("Cast", "index", to=TensorProto.FLOAT), 1 / self.work.steps)
        again = self.add("Identity", "again")
        outputs = [value(again, [], TensorProto.BOOL), value(self.step("carried", t), shape)]
        inputs = [
            value("index", [], TensorProto.INT64),
            value("again", [], TensorProto.BOOL),
            value("carried", shape),
        ]
        body, self.nodes = helper.make_graph(self.nodes, "step", inputs, outputs), []
        body.initializer.extend(self.constants.values())
        self.constants = {}
        return self.add("Loop", np.int64(self.work.steps), np.True_, x, body=body)


def value(name, shape, kind=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, kind, shape)


@functools.cache
def input_ranges(work):
    """For each member and layer, the range of its inputs on calibration rows."""
    ranges = []
    for net in work.modules():
        x = torch.from_numpy(work.rows(CALIBRATION_ROWS, seed=7))
        x = torch.nn.functional.pad(x, (0, net[0].in_features - x.shape[1]), value=TIME)
        inputs = [net[:end](x) for end in range(0, len(net), 2)]
        ranges.append([(min(float(each.min()), 0), float(each.max())) for each in inputs])
    return ranges


def export(work, rows, unrolled=False, int8=None):
    """A serialised model from `x` to the result, a whole rollout included.

    `int8` is None, "fused" for ONNX Runtime's own operator, or "paired" for the quantize and dequantize pairs
    that OpenVINO fuses itself.
    """
    graph = Graph(work, int8)
    shape = [rows, work.networks[0].outputs]
    if work.task == "ensemble":
        outputs = graph.moments("x")
    elif work.task == "velocity":
        outputs = [graph.mlp("x", t=TIME)]
    elif unrolled:
        outputs = ["x"]
        for index in range(work.steps):
            outputs = [graph.step(outputs[0], index / work.steps)]
    else:
        outputs = [graph.loop("x", shape)]
    outputs = [value(name, shape) for name in outputs]
    body = helper.make_graph(graph.nodes, work.task, [value("x", shape)], outputs, graph.constants.values())
    versions = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(body, opset_imports=versions, ir_version=8).SerializeToString()
