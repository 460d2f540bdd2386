# A module for Cython. The symbol of `make_up` would also fit a method `up` of a class `make`.

cdef long weigh(long steps) except? -1:
    cdef long value = 0, step
    for step in range(steps):
        value = (value * 31 + step) % (steps - step)
    return value


def first():
    pass


def second():
    pass


def make_up(steps):
    return weigh(steps)


cdef class Cart:
    def total(self, steps):
        return make_up(steps)
