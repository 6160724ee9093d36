"""Reaches agent.py in each way. Run it beside `reach up --http 127.0.0.1:7780`."""

from reach import Reach, ReachError

reach = Reach()
chapters = ["the cat saw the dog", "a dog is a dog, a cat is not", "run cat run"]

print("call:", reach.call("words.count", "to be or not to be", waitForProvider=True))

task = reach.send("words.report", chapters[:2], key="first-two-chapters")
print("task:", task.result(), list(task.updates()))

stream = reach.stream("words.report", chapters, on_ask=lambda question: print("question:", question) or True)
for update in stream:
    print("progress:", update)
print("stream:", stream.result)

try:
    reach.call("words.report", [])
except ReachError as error:
    print("error:", error.code, error.outcome)
