"""Talks to the agent of app.py with no web server: python talk.py CHAT_ID MESSAGE...

Each message is one turn. "approve" and "reject" are a supervisor's answer to a refund that waits.
"""

import sys

from app import agent
from langchain_core.messages import HumanMessage
from langgraph.types import Command

if len(sys.argv) < 3:
    sys.exit('Give a chat id and the messages, as in: python talk.py chat-1 "Look up A-1" "Refund 80 on A-1"')

chat_id, *messages = sys.argv[1:]
waiting = False
for text in messages:
    if waiting and text in ("approve", "reject"):
        speaker, given = "supervisor", Command(resume={"decisions": [{"type": text}]})
    else:
        speaker, given = "user", {"messages": [HumanMessage(text)]}
    state = agent.invoke(given, {"configurable": {"thread_id": chat_id}})
    waiting = "__interrupt__" in state
    print(f"{speaker}: {text}")
    print("agent:", "A supervisor must approve this." if waiting else state["messages"][-1].text)
