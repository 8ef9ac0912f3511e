"""NNI 2.10.1 and 3.0 both wrote `metrics` for this trial, or on another platform `stdout`."""

import decimal
import logging
import os

import nni
import numpy as np


class Tensor:
    """NNI pickles what it does not know."""

    __reduce__ = lambda self: (print, ("unpickled",))  # noqa: E731


parameters = nni.get_next_parameter()
print("got", parameters, nni.get_experiment_id(), nni.get_trial_id(), nni.get_sequence_id())
logging.getLogger("train").info("training")
nni.report_intermediate_result(0.25)
nni.report_intermediate_result(np.float32(0.5))
nni.report_intermediate_result(float("nan"))
nni.report_intermediate_result(np.array([0.75]))
nni.report_intermediate_result("0.8")
nni.report_intermediate_result(decimal.Decimal("0.85"))
nni.report_intermediate_result(Tensor())
nni.report_intermediate_result({"default": np.array(0.9), "loss": -np.inf, "note": "é 'x'"})
with open(os.path.join(os.environ["NNI_OUTPUT_DIR"], "model.txt"), "w") as file:
    file.write("weights")
nni.report_final_result({"default": parameters["lr"], "epochs": np.int64(8)})
