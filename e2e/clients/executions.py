"""Runs and cancels executions through MCP's Python SDK. Arguments: those of connect."""

import asyncio

from connect import call, connect


async def main():
    async with connect() as client:

        async def settle(arguments):
            execution = await call(client, "execute", arguments)
            while execution["status"] == "running":
                await asyncio.sleep(0.05)
                execution = await call(client, "get_execution", {"id": execution["id"]})
            return execution

        done = await settle({"goal": "Find A7"})
        assert (done["status"], done["steps"][0]["result"], done["finalAnswer"]) == ("completed", {"order": "A7"}, "Found."), done
        gated = await settle({"steps": [{"id": "a", "tool": "refund", "params": {"order": "A7"}}]})
        assert gated["waitingFor"] == "approval", gated
        assert (await call(client, "cancel_execution", {"id": gated["id"]}))["status"] == "cancelled"
        assert (await client.call_tool("execute", {"steps": [{"id": "a", "tool": "nope"}]})).is_error
    print("passed")


asyncio.run(main())
