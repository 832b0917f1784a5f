"""Plays a case's script on anything with pycaffe's interface. Real Caffe runs this file too, under Python 3.6."""

import os
import tempfile

import numpy as np


class Player:
    """A place is (blob, None, field) or (layer, index of a parameter, field), where the field is data or diff."""

    def __init__(self, caffe, takes_options=True):
        self.takes_options = takes_options  # real Caffe has no `keep`
        self.caffe, self.held, self.readings = caffe, {}, []

    def play(self, script):
        """Returns what each `read` saw."""
        for action, *arguments in script:
            getattr(self, action)(*arguments)
        return self.readings

    def build(self, prototxt, phase, solver, options, has_test_net):
        options = options if self.takes_options else {}
        with tempfile.TemporaryDirectory() as folder:
            net_path, solver_path = os.path.join(folder, "net.prototxt"), os.path.join(folder, "solver.prototxt")
            with open(net_path, "w") as file:
                file.write(prototxt)
            if solver:
                with open(solver_path, "w") as file:
                    file.write(f'net: "{net_path}" {solver}')
                self.solver = self.caffe.get_solver(solver_path, **options)
                self.net = self.solver.net
            else:
                self.net = self.caffe.Net(net_path, getattr(self.caffe, phase), **options)
            if has_test_net:
                test_net = self.caffe.Net(net_path, self.caffe.TEST, **options)
                test_net.share_with(self.net)
                self.other = test_net, {}

    def swap_nets(self):
        """Turns to the TEST net that shares the first one's weights, or back."""
        (self.net, self.held), self.other = self.other, (self.net, self.held)

    def index_after(self, layer):
        return list(self.net._layer_names).index(layer) + 1

    def array(self, place):
        if place in self.held:
            return self.held[place]
        name, index, field = place
        return getattr(self.net.blobs[name] if index is None else self.net.params[name][index], field)

    def hold(self, place):
        self.held[place] = self.array(place)

    def write(self, place, values):
        self.array(place)[...] = values

    def read(self, place):
        self.readings.append(np.array(self.array(place)))

    def reshape(self, shapes):
        self.held = {place: array for place, array in self.held.items() if place[1] is not None}
        for name, shape in shapes.items():
            self.net.blobs[name].reshape(*shape)

    def forward(self):
        self.net.forward()

    def forward_to(self, layer):
        self.net.forward(end=layer)

    def forward_after(self, layer):
        self.net.forward(start=self.net._layer_names[self.index_after(layer)])

    def backward(self):
        self.net.backward()

    def backward_in_two(self, layer):
        self.net._backward(len(self.net.layers) - 1, self.index_after(layer))
        self.net._backward(self.index_after(layer) - 1, 0)

    def clear_param_diffs(self):
        self.net.clear_param_diffs()

    def step(self):
        self.solver.step(1)
