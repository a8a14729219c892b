"""Registers the built-in classifiers and datasets."""

from ctx_core.hooks import Factory, hookimpl, lazy


@hookimpl
def ctx_classifiers() -> dict[str, Factory]:
    return {
        "auto": lazy("ctx_core.classifiers.auto:Auto", "Our best; needs no training"),
        "knn": lazy("ctx_core.classifiers.knn:NearestNeighbours", "Majority of the three nearest supports by cosine"),
        "prototype": lazy("ctx_core.classifiers.prototype:Prototype", "Cosine to the mean of each side"),
        "svm": lazy("ctx_core.classifiers.svm:SVM", "Linear support vector machine, C = 1"),
    }


@hookimpl
def ctx_datasets() -> dict[str, Factory]:
    return {
        "features": lazy("ctx_core.datasets.feature_files:FeatureFile", "A .safetensors or .npz file of features"),
        "folders": lazy("ctx_core.datasets.folders:ClassFolders", "A folder of images for each class"),
    }
