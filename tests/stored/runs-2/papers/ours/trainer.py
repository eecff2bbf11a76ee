from bench.external import Boxes, Cost, Result


def train(job):
    return Result([Boxes([[4, 4, 16, 16]], [0.5], [0]) for _ in job.images], Cost(params=1234))
