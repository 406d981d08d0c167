"""A decode worker fetches the pages of several prompts from a prefill server's KV cache, all at once, with asyncio."""

import asyncio
import multiprocessing
from multiprocessing.connection import Connection

import numpy as np
import spindrift

PAGES = 64
PAGE_SHAPE = (16, 8, 128)  # tokens, heads, and the size of a head
PROMPTS = {1: [3, 17, 4], 2: [40], 3: [9, 8, 63, 21]}  # the server's pages of each
ASK = 1 << 63  # the tag of a question, which holds the prompt in its other bits


async def serve(pipe: Connection) -> None:
    """Answers each question with a list of pages. The pages themselves are read without any code here."""
    keys = np.empty((PAGES, *PAGE_SHAPE), np.float16)
    keys[:] = np.arange(PAGES).reshape(-1, 1, 1, 1)
    with spindrift.Node(port="udp") as node:
        endpoint = node.open_endpoint()
        rights = spindrift.Rights.READ | spindrift.Rights.NOTIFY
        pipe.send([endpoint.expose(cache, rights).handle for cache in (keys, -keys)])

        async def answer() -> None:
            while True:
                question = await endpoint.receive(bytearray(), tag=ASK, ignore=ASK - 1)
                prompt = question.tag - ASK
                await endpoint.send(question.peer, np.array(PROMPTS.get(prompt, []), np.int32), tag=prompt)

        answering = asyncio.create_task(answer())
        for _ in PROMPTS:
            note = await endpoint.notification()
            print(f"server: the pages of prompt {note.value} are free again", flush=True)
        answering.cancel()


async def fetch(endpoint: spindrift.Endpoint, caches: list[spindrift.Remote], prompt: int) -> None:
    server = caches[0].peer
    table = np.empty(PAGES, np.int32)
    await endpoint.send(server, b"", tag=ASK | prompt)
    answer = await endpoint.receive(table, peer=server, tag=prompt, watch=True)
    pages = table[: answer.length // table.itemsize].tolist()

    # One operation gathers the keys and the values of every page, and then tells the server.
    local = np.empty((len(caches), len(pages), *PAGE_SHAPE), np.float16)
    pieces = [
        (into, cache, page * into.nbytes) for cache, half in zip(caches, local) for page, into in zip(pages, half)
    ]
    done = await endpoint.read_pieces(pieces, notify=prompt)
    right = all((local[0, i] == page).all() and (local[1, i] == -page).all() for i, page in enumerate(pages))
    print(f"worker: prompt {prompt} has {done.length} bytes, {'all right' if right else 'WRONG'}", flush=True)


async def work(handles: list[bytes]) -> None:
    with spindrift.Node(port="udp") as node:
        endpoint = node.open_endpoint()
        caches = [endpoint.import_region(handle) for handle in handles]
        await asyncio.gather(*(fetch(endpoint, caches, prompt) for prompt in PROMPTS))


def run_server(pipe: Connection) -> None:
    asyncio.run(serve(pipe))


def main() -> None:
    ours, theirs = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=run_server, args=(theirs,), daemon=True)
    server.start()
    theirs.close()
    asyncio.run(work(ours.recv()))
    server.join()


if __name__ == "__main__":
    main()
