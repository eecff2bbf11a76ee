"""Python loads this first in every process on the null GPU. It stands in for the parts of cuDNN that need a device."""

import ctypes
import sys
import warnings


def counter(name):
    """One of those in driver.c. Its `value` can be read and set."""
    return ctypes.c_long.in_dll(ctypes.CDLL(None), name)


def _stand_in_for_cudnn():
    import torch
    from torch._prims_common import suggest_memory_format

    tuned = set()

    def tune(*shapes):
        """torch empties its cache after it has timed the algorithms for a new shape."""
        if shapes not in tuned and torch.backends.cudnn.benchmark:
            torch.cuda.empty_cache()
        tuned.add(shapes)

    def layout(x, weight):
        is_channels_last = torch.channels_last in (suggest_memory_format(x), suggest_memory_format(weight))
        return torch.channels_last if is_channels_last else torch.contiguous_format

    def forward(x, weight, padding, stride, dilation, *rest):
        tune("forward", x.shape, weight.shape, x.dtype, *stride, *dilation)
        axes = zip(x.shape[2:], weight.shape[2:], padding, stride, dilation, strict=True)
        sides = [(n + 2 * p - d * (k - 1) - 1) // s + 1 for n, k, p, s, d in axes]
        return torch.empty(len(x), len(weight), *sides, dtype=x.dtype, device=x.device, memory_format=layout(x, weight))

    def backward(gradient, x, weight, *rest):
        tune("backward", x.shape, weight.shape, x.dtype, gradient.shape)
        gradients = [torch.empty_like(each, memory_format=layout(x, weight)) for each in (x, weight)]
        gradients.append(weight.new_empty(len(weight)))
        return tuple(each if is_wanted else None for each, is_wanted in zip(gradients, rest[-1], strict=True))

    library = torch.library.Library("aten", "IMPL")
    with warnings.catch_warnings(action="ignore"):
        library.impl("cudnn_convolution", forward, "CUDA")
        library.impl("convolution_backward", backward, "CUDA")
    torch.backends.cuda.enable_cudnn_sdp(False)
    torch.cuda._device_count_nvml = lambda: 1  # NVML answers under any driver
    return library


if "compile_worker" not in " ".join(sys.orig_argv):
    _LIBRARY = _stand_in_for_cudnn()  # its kernels go when it does
