"""An agent with two capabilities. Run it beside `reach up --http 127.0.0.1:7780`."""

from collections import Counter

from reach import Reach, ReachError

reach = Reach()


@reach.provide("words.count", description="Counts each word", input={"type": "string"}, idempotent=True, concurrency=2)
def count(text, job):
    return Counter(text.lower().split())


@reach.provide("words.report", description="Finds the commonest word of each chapter")
def report(chapters, job):
    if not chapters:
        raise ReachError("NO_CHAPTERS", "Give at least one chapter.", final=True)
    if len(chapters) > 2 and not job.ask(f"Read all {len(chapters)} chapters?"):
        chapters = chapters[:2]
    commonest = []
    for number, chapter in enumerate(chapters, 1):
        counts = job.call("words.count", chapter)
        commonest.append(max(counts, key=counts.get))
        job.progress(f"chapter {number} of {len(chapters)}")
    return commonest


reach.serve()
