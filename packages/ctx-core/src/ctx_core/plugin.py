"""Registers the built-in classifiers and datasets."""

from ctx_core.hooks import Factory, hookimpl, lazy


@hookimpl
def ctx_classifiers() -> dict[str, Factory]:
    return {
        "auto": lazy("ctx_core.classifiers.auto:Auto", "Our best; needs no training"),
        "auto-transductive": lazy(
            "ctx_core.classifiers.auto.transductive:TransductiveAuto", "transclip, with auto as its prior"
        ),
        "gda": lazy("ctx_core.classifiers.gda:GDA", "Gaussian discriminant analysis, plus any class names"),
        "knn": lazy("ctx_core.classifiers.knn:NearestNeighbours", "Majority of the three nearest supports by cosine"),
        "linear-probe": lazy("ctx_core.classifiers.linear_probe:LinearProbe", "Multinomial logistic regression"),
        "mixture": lazy("ctx_core.classifiers.mixture:Mixture", "Several prototypes a class, for unions"),
        "prototype": lazy("ctx_core.classifiers.prototype:Prototype", "Cosine to the mean of each side"),
        "svm": lazy("ctx_core.classifiers.svm:SVM", "Linear support vector machine, C = 1"),
        "text": lazy("ctx_core.classifiers.text:Text", "Zero-shot: the class names alone"),
        "tip-adapter": lazy("ctx_core.classifiers.tip_adapter:TipAdapter", "A cache of the supports, plus any names"),
        "transclip": lazy("ctx_core.classifiers.transclip:TransCLIP", "Transductive: labels the queries together"),
    }


@hookimpl
def ctx_datasets() -> dict[str, Factory]:
    return {
        "features": lazy("ctx_core.datasets.feature_files:FeatureFile", "A .safetensors or .npz file of features"),
        "folders": lazy("ctx_core.datasets.folders:ClassFolders", "A folder of images for each class"),
    }
