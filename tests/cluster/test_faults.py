"""Workers that die or join change no answer, and a pack that cannot be had is named."""

import datetime
import ipaddress
import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import dask
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import bignn
from bignn import BigNNClassifier
from bignn.cluster import ClusterError, connect

SMALL = 100_000
ESTIMATOR = BigNNClassifier(3, n_shards=41, early_stop=0.1)


@contextmanager
def a_worker_dies_in(client, module, name, mark):
    """The first worker to call a function is killed as the call ends. Its nanny starts a new one."""

    def arm():
        import importlib
        import signal

        home = importlib.import_module(module)
        plain = getattr(home, name)

        def fatal(*arguments, **keywords):
            result = plain(*arguments, **keywords)
            try:
                mark.touch(exist_ok=False)
            except OSError:
                return result
            os.kill(os.getpid(), signal.SIGKILL)

        setattr(home, name, fatal)

    before = set(client.nthreads())
    client.run(arm)
    yield
    client.wait_for_workers(len(before), timeout=60)
    assert len(before - set(client.nthreads())) == 1


@pytest.mark.parametrize("step", ["spill", "write_pack"])
def test_a_worker_dies_during_a_fit(client, table, queries, tmp_path, step):
    X, y, files = table
    with a_worker_dies_in(client, "bignn.store.building", step, tmp_path / "died"):
        model = bignn.fit_files(files, "y", tmp_path / "model", ESTIMATOR, client, memory=SMALL)
    assert len(list((tmp_path / "model").iterdir())) == len(model._ensemble.packs) + 2
    assert_array_equal(
        bignn.load(tmp_path / "model").predict_proba(queries), ESTIMATOR.fit(X, y).predict_proba(queries)
    )


@pytest.mark.parametrize(("memory", "step"), [(SMALL, "_combined"), (None, "_make_room")])
def test_a_worker_dies_during_a_prediction(client, table, queries, tmp_path, memory, step):
    X, y, files = table
    bignn.fit_files(files, "y", tmp_path / "model", ESTIMATOR, memory=SMALL)
    model, expected = (
        bignn.load(tmp_path / "model", client, memory=memory),
        ESTIMATOR.fit(X, y).predict(queries),
    )
    with a_worker_dies_in(client, "bignn.cluster.worker", step, tmp_path / "died"):
        assert_array_equal(model.predict(queries), expected)
    assert_array_equal(model.predict(queries), expected)  # with the newcomer


@pytest.mark.parametrize("fault", ["is missing", "is damaged", "was not read in 1 s"])
def test_a_pack_that_cannot_be_had(client, table, queries, tmp_path, fault):
    bignn.fit_files(table[2], "y", tmp_path, ESTIMATOR, memory=SMALL)
    model, pack = bignn.load(tmp_path, client, memory=SMALL), next(tmp_path.glob("*.pack"))
    whole = pack.read_bytes()
    pack.unlink()
    if fault == "is damaged":
        pack.write_bytes(bytes([whole[0] ^ 1]) + whole[1:])
    elif fault != "is missing":
        os.mkfifo(pack)  # opening it hangs, as on storage that has gone away
    with dask.config.set({"bignn.deadline": "1s"}), pytest.raises(ValueError, match=f"{pack.name} {fault}"):
        model.predict_proba(queries)
    if pack.is_fifo():
        os.close(os.open(pack, os.O_WRONLY | os.O_NONBLOCK))


def test_no_workers_or_no_cluster(table, queries, tmp_path):
    bignn.fit_files(table[2], "y", tmp_path, ESTIMATOR)
    pack, addresses = next(tmp_path.glob("*.pack")), {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, **addresses) as cluster, Client(cluster, set_as_default=False) as client:
        model = bignn.load(tmp_path, client, memory="1GB")
        with dask.config.set({"bignn.deadline": 0.2}):
            with pytest.raises(ClusterError, match=f"no worker to search .*{pack.name}"):
                model.predict(queries)
            with pytest.raises(ClusterError, match="no worker to"):
                bignn.fit_files(table[2], "y", tmp_path, ESTIMATOR, client)
    with pytest.raises(ClusterError, match="its client is closed"):
        model.predict(queries)


def write_certificate(path):
    """A key and a certificate that is its own authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")]), datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate, pem = (
        builder.add_extension(address, False).sign(key, hashes.SHA256()),
        serialization.Encoding.PEM,
    )
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(secret + certificate.public_bytes(pem))
    return str(path)


def test_separate_processes_with_tls(table, queries, tmp_path):
    X, y, files = table
    pem, note = write_certificate(tmp_path / "test.pem"), tmp_path / "scheduler.json"
    common = [
        "--host",
        "127.0.0.1",
        "--dashboard-address",
        "127.0.0.1:0",
        "--no-dashboard",
        "--protocol",
        "tls",
    ]
    common += ["--tls-ca-file", pem, "--tls-cert", pem, "--tls-key", pem]
    settings = {"distributed.comm.require-encryption": True, "distributed.comm.tls.ca-file": pem}
    settings |= {f"distributed.comm.tls.client.{part}": pem for part in ("cert", "key")}
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *common]
            process = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return psutil.Process(process.pid)

        processes, limit = (
            [start("scheduler", "--port", "0", "--scheduler-file", note)],
            time.monotonic() + 60,
        )
        while not (note.exists() and note.read_text().endswith("}")) and time.monotonic() < limit:
            time.sleep(0.05)
        address = json.loads(note.read_text())["address"]
        processes += [start("worker", address, "--no-nanny", "--nthreads", n) for n in "12"]
        stack.enter_context(dask.config.set(settings))
        client = stack.enter_context(connect(address))
        model = bignn.fit_files(
            files, "y", tmp_path / "model", ESTIMATOR, client, memory=SMALL
        )  # as they join
        client.wait_for_workers(2, timeout=60)
        assert_array_equal(model.predict(queries), ESTIMATOR.fit(X, y).predict(queries))
        assert all(each.startswith("tls://127.0.0.1:") for each in [address, *client.nthreads()])
        listening = {
            c.laddr.ip for p in processes for c in p.net_connections() if c.status == psutil.CONN_LISTEN
        }
        assert listening == {"127.0.0.1"}
