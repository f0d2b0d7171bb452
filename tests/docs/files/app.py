"""The reader's own agent. It uses no framework, so that it starts quickly."""

import loopwatch


@loopwatch.tool
def get_weather(city: str) -> dict:
    return {"status": "error", "message": "the station timed out"}


@loopwatch.memory_write
def save_city(city: str) -> bool:
    return True


with loopwatch.agent("assistant"):
    try:
        save_city("Oslo")
    except Exception as error:
        print("not saved:", error)
    get_weather("Oslo")
    print(loopwatch.pinned())
