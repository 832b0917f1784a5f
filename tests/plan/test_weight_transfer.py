"""Which blobs a weights file holds, and which layers they go to."""

import h5py
import pytest

from pycaffe_lite.errors import CaffeError
from tests.helpers import inputs_text, layer_text, net_of


def products(*names, settings="", outputs=2):
    settings += f" inner_product_param {{ num_output: {outputs} }}"
    return inputs_text(x=(1, 2)) + "".join(layer_text(name, "InnerProduct", "x", None, settings) for name in names)


def stored_blobs(net, path):
    net.save_hdf5(str(path))
    with h5py.File(path) as file:
        return {name: list(file["data"][name]) for name in net.params}


def test_hdf5_holds_a_shared_blob_under_its_owner_alone(tmp_path):
    net = net_of(products("a", "b", settings='param { name: "w" }'))
    assert stored_blobs(net, tmp_path / "w.h5") == {"a": ["0", "1"], "b": ["1"]}


def test_hdf5_holds_a_blob_that_only_a_script_has_shared_under_both_layers(tmp_path):
    net = net_of(products("a", "b"))
    net.params["b"][0] = net.params["a"][0]
    assert stored_blobs(net, tmp_path / "w.h5") == {"a": ["0", "1"], "b": ["0", "1"]}


def test_nets_share_only_blobs_of_one_shape():
    with pytest.raises(CaffeError, match=r"in the other net they are \[\(3, 2\), \(3,\)\]"):
        net_of(products("a")).share_with(net_of(products("a", outputs=3)))


def test_a_layer_that_the_other_net_lacks_follows_the_blob_that_it_shares():
    net, other = net_of(products("a", "b", settings='param { name: "w" }')), net_of(products("a"))
    net.share_with(other)
    other.params["a"][0].data[...] = 7
    assert (net.params["a"][0].data == 7).all() and (net.params["b"][0].data == 7).all()
