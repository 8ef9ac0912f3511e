"""Write a pipeline in Python. `docs/pipeline-files.md` has examples."""

from jobledger.adapters.formats.pipelines.exporting import to_sagemaker
from jobledger.pipeline.builder import Pipeline
from jobledger.pipeline.steps import (
    ConditionStep,
    JobStep,
    ProcessingStep,
    SageMakerStep,
    Step,
    TrainingStep,
    TuningStep,
)
from jobledger.pipeline.values import Condition, Document, Reference

__all__ = [
    "Condition",
    "ConditionStep",
    "Document",
    "JobStep",
    "Pipeline",
    "ProcessingStep",
    "Reference",
    "SageMakerStep",
    "Step",
    "TrainingStep",
    "TuningStep",
    "to_sagemaker",
]
