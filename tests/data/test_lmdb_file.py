"""Our reader of LMDB's pages, against the library that writes them."""

import os
import random
import threading
import time

import lmdb
import pytest

from pycaffe_lite.data import databases
from pycaffe_lite.data.databases import open_database
from pycaffe_lite.errors import CaffeError


@pytest.fixture(params=[0, 1], ids=["0.9", "1.0"])
def environment(request, tmp_path):
    with lmdb.open(str(tmp_path), map_size=1 << 28, sync=False, lib_version=request.param) as environment:
        yield environment


def put(environment, records):
    with environment.begin(write=True) as transaction:
        transaction.cursor().putmulti(records)


def stored(environment):
    with environment.begin() as transaction:
        return list(transaction.cursor())


def random_records(count, sizes=(0, 1, 30, 701, 2030, 4080, 9000)):
    rng = random.Random(0)
    return [(rng.randbytes(rng.randint(3, 300)), rng.randbytes(rng.choice(sizes))) for _ in range(count)]


def test_a_deep_tree_is_read_from_any_position(environment, tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "_MAX_STEPPED_RECORDS", 50)
    put(environment, random_records(2000))
    expected, database = stored(environment), open_database(tmp_path)

    assert environment.stat()["depth"] >= 3
    assert list(database.scan()) == expected
    for position in 5, 12, 30, 700, 3, 1996, 2010, 10**9 + 77:
        assert database.read(position, 7) == [expected[(position + i) % 2000] for i in range(7)]


def test_a_file_that_lacks_only_free_pages_is_sound(tmp_path):
    for seed in range(200):
        rng, path = random.Random(seed), tmp_path / str(seed)
        with lmdb.open(str(path), map_size=1 << 26, sync=False) as environment:
            for first in 0, 100, 200:
                with environment.begin(write=True) as transaction:
                    for i in range(first, first + 100):
                        transaction.put(b"%08d" % i, bytes(10_000))
                    for i in range(first + rng.randrange(2, 100), first + 100):
                        transaction.delete(b"%08d" % i)
            if os.path.getsize(path / "data.mdb") <= environment.info()["last_pgno"] * environment.stat()["psize"]:
                assert list(open_database(path).scan()) == stored(environment)
                return
    pytest.skip("this LMDB library writes every page")


def test_a_script_may_write_while_we_read(environment, tmp_path):
    keys = [b"%03d" % i for i in range(40)]
    put(environment, [(key, key * 900) for key in keys])
    database = open_database(tmp_path)

    def rewrite():
        for i in range(300):
            put(environment, [(key, key * (900 + i)) for key in keys] + [(b"new %d" % i, b"")])

    writer = threading.Thread(target=rewrite)
    writer.start()
    while writer.is_alive():
        records = database.read(0, 80)
        assert records == [(key, key * (len(records[0][1]) // 3)) for key in keys * 2]
        time.sleep(1e-4)  # or the writer, which gives up the interpreter at every record, waits milliseconds for it
    assert database.read(40, 1) == [(b"000", b"000" * 1199)]


def test_reading_goes_on_from_its_key_after_each_commit(environment, tmp_path):
    put(environment, random_records(600, sizes=[700]))
    expected, database = stored(environment), open_database(tmp_path)
    for position in range(0, 700, 7):
        assert database.read(position, 5) == [expected[(position + i) % 600] for i in range(5)]
        put(environment, expected[:1])

    with environment.begin(write=True) as transaction:
        for key, _ in expected[2:]:
            transaction.delete(key)
    assert database.read(700, 4) == expected[:2] * 2


def test_a_script_may_open_what_we_read(environment, tmp_path):
    put(environment, [(b"a", b"1"), (b"b", b"2")])
    environment.close()
    database = open_database(tmp_path)
    assert database.read(0, 1) == [(b"a", b"1")]

    with lmdb.open(str(tmp_path)) as again:
        assert database.read(0, 2) == stored(again)


def test_a_file_that_is_cut_is_refused_before_or_after_opening(environment, tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "MAX_CHECKED_BYTES", 0)
    put(environment, random_records(50))
    environment.close()
    database = open_database(tmp_path)

    os.truncate(tmp_path / "data.mdb", 20_000)

    with pytest.raises(CaffeError, match="truncated"):
        open_database(tmp_path)
    with pytest.raises(CaffeError, match="build the database again"):
        database.read(0, 50)


def test_damage_past_the_opening_check_is_an_error_when_it_is_reached(environment, tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "MAX_CHECKED_BYTES", 0)
    put(environment, [(b"key %03d" % i, bytes(1000)) for i in range(100)])
    page_size, file = environment.stat()["psize"], tmp_path / "data.mdb"
    environment.close()
    content = bytearray(file.read_bytes())
    start = content.rindex(b"key 099") // page_size * page_size
    content[start : start + page_size] = bytes(page_size)
    file.write_bytes(content)
    database = open_database(tmp_path)

    assert len(database.read(0, 50)) == 50
    with pytest.raises(CaffeError, match="damaged"):
        database.read(50, 50)


def test_no_damage_to_the_structure_raises_anything_else(environment, tmp_path, monkeypatch):
    monkeypatch.setattr(databases, "MAX_CHECKED_BYTES", 0)
    put(environment, [(b"%d" % i, bytes(size)) for i, size in enumerate([900, 5000, 3] * 6)])
    environment.close()
    clean, rng, refused = (tmp_path / "data.mdb").read_bytes(), random.Random(0), 0
    places = [place for place in range(1, len(clean)) if clean[place] or clean[place - 1]]
    with open(tmp_path / "data.mdb", "rb+", buffering=0) as file:
        for place in places:
            file.seek(place)
            file.write(rng.randbytes(1))
            try:
                open_database(tmp_path).read(0, 20)
            except CaffeError:
                refused += 1
            file.seek(place)
            file.write(clean[place : place + 1])
    assert refused > len(places) / 3
