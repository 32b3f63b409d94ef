# The default rate limit delays each step of a launch by tens of milliseconds.
history.transferProcessorMaxPollRPS:
  - value: 2000
# With one partition per task queue, waiting launches start in the order in which they arrived.
matching.numTaskqueueReadPartitions:
  - value: 1
matching.numTaskqueueWritePartitions:
  - value: 1
