"""Stands between the pool and the real worker, and misbehaves on the compiles of one config.

Arguments: the real worker, what to do, and a marker that the config's requests contain.
"""

import os
import resource
import socket
import struct
import subprocess
import sys
import time


def read_frame(stream):
    header = stream.read(4)
    if not header:
        sys.exit(0)
    return header + stream.read(*struct.unpack("<I", header))


def write(stream, data):
    stream.write(data)
    stream.flush()


def main(program, action, marker):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pool = socket.socket(fileno=os.dup(3)).makefile("rwb")
    ours, theirs = socket.socketpair()
    os.dup2(theirs.fileno(), 3)
    subprocess.Popen([program], pass_fds=[3])
    os.close(3)
    theirs.close()
    worker = ours.makefile("rwb")
    while True:
        write(pool, read_frame(worker))
        request = read_frame(pool)
        if marker.encode() in request:
            if action == "abort":
                os.abort()
            elif action == "junk":
                write(pool, b"Segmentation fault? No: junk.\n")
            elif action == "slow":
                time.sleep(4)
        write(worker, request)


main(*sys.argv[1:])
