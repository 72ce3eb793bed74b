"""The child process: llama.cpp's own server, at low priority so that ticks come first."""

import os
import sys
import threading

from llm_clients.child import announce, join_parent

NICENESS = 10
PROMPT_CACHE_MIB = 512  # keeps the drivers' prefix while another prompt has the slot


def main() -> None:
    if sys.platform != "win32":
        os.nice(NICENESS)  # before any thread starts, as each has its own priority
    settings = join_parent()
    # A thread that spins while the other is pre-empted makes each token many times slower on a busy machine.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    import xllamacpp

    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.hostnames, params.port, params.api_keys = ["127.0.0.1"], 0, [settings["key"]]
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = settings["threads"]
    params.n_parallel, params.n_ctx = settings["slots"], settings["slots"] * settings["context_tokens"]
    params.cache_ram_mib = PROMPT_CACHE_MIB
    params.flash_attn_type = 0  # off: on a CPU it makes each answer half as slow again
    params.enable_reasoning = 0
    params.ui = params.endpoint_slots = False
    params.verbosity = 1  # errors only
    server = xllamacpp.Server(params)
    announce(server.listening_address)
    threading.Event().wait()


if __name__ == "__main__":
    main()
