"""Speaks the device requests to one kfarm-worker."""

import os
import socket
import struct
import subprocess

import msgpack


def tensor(name, dtype, shape, stride=None, align=256, **fields):
    if stride is None:
        stride = [1] * len(shape)
        for i in range(len(shape) - 1, 0, -1):
            stride[i - 1] = stride[i] * shape[i]
    layout = {"name": name, "dtype": dtype, "shape": shape, "stride": stride, "align": align}
    return {"tensor": layout, **fields}


def scalar(name, dtype, value, **fields):
    return {"name": name, "dtype": dtype, "value": value, **fields}


def fill(kind, a=0, b=0, **fields):
    return {"kind": kind, "a": a, "b": b, **fields}


def data_file(path):
    return fill("file", path=str(path))


def shape(grid=1, block=128, cluster=0, shared=0):
    return {
        "grid": [grid, 1, 1],
        "block": [block, 1, 1],
        "cluster": [cluster, 1, 1] if cluster else [0, 0, 0],
        "shared_bytes": shared,
    }


def candidate(artifact, args, symbol=None, samples=0, **launch):
    launch = {"shape": shape(**launch), "args": args}
    return {"artifact": artifact, "symbol": symbol, "samples": samples, "launch": launch}


def reference(artifact, symbol="reference", **launch):
    return {"artifact": artifact, "symbol": symbol, "shape": shape(**launch)}


class Worker:
    def __init__(self, build, env, prefix=()):
        self.socket, theirs = socket.socketpair()
        self.socket.settimeout(60)
        self.process = subprocess.Popen(
            [*prefix, build / "bin/kfarm-worker"],
            env=env,
            stdin=theirs,
            close_fds=False,
            preexec_fn=lambda: os.dup2(0, 3),
            start_new_session=True,
        )
        theirs.close()
        self.stream = self.socket.makefile("rb")
        assert self.receive()["type"] == "ready"

    def receive(self):
        (size,) = struct.unpack("<I", self.stream.read(4))
        return msgpack.unpackb(self.stream.read(size))

    def send(self, kind, **fields):
        body = msgpack.packb({"type": f"device_{kind}", "id": 1, **fields})
        self.socket.sendall(struct.pack("<I", len(body)) + body)

    def call(self, kind, **fields):
        self.send(kind, **fields)
        return self.receive()

    def check(self, one, verdict, words="", **fields):
        reply = self.call("check", candidates=[one], **fields)
        assert reply.get("verdict") == verdict and words in reply["message"], reply
        return reply

    def time(self, *candidates, **fields):
        reply = self.call("time", candidates=candidates, **fields)
        assert reply.get("verdict") == "ok", reply
        return reply

    def close(self):
        self.stream.close()
        self.socket.close()
        return self.process.wait(timeout=20)
