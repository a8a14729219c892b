"""Registers the built-in classifiers, datasets and trainers."""

from ctx_core.hooks import Factory, hookimpl, lazy


@hookimpl
def ctx_classifiers() -> dict[str, Factory]:
    return {
        "auto": lazy("ctx_core.auto:Auto", "Our best; needs no training"),
        "knn": lazy("ctx_core.classifiers.knn:NearestNeighbours", "Majority of the three nearest supports by cosine"),
        "prototype": lazy("ctx_core.classifiers.prototype:Prototype", "Cosine to the mean of each side"),
        "svm": lazy("ctx_core.classifiers.svm:SVM", "Linear support vector machine, C = 1"),
    }


@hookimpl
def ctx_datasets() -> dict[str, Factory]:
    return {
        "classic": lazy("ctx_core.datasets.classic:ClassicFolders", "Bongard-Classic, a folder a problem"),
        "classic-sheets": lazy("ctx_core.datasets.classic:ClassicSheets", "Bongard-Classic, a sheet a problem"),
        "features": lazy("ctx_core.datasets.feature_files:FeatureFile", "A .safetensors or .npz file of features"),
        "folders": lazy("ctx_core.datasets.folders:ClassFolders", "A folder of images for each class"),
        "hoi": lazy("ctx_core.datasets.hoi:BongardHOI", "Bongard-HOI"),
        "logo": lazy("ctx_core.datasets.logo:BongardLOGO", "Bongard-LOGO"),
        "openworld": lazy("ctx_core.datasets.openworld:BongardOpenWorld", "Bongard-OpenWorld"),
        "rwr": lazy("ctx_core.datasets.rwr:BongardRWR", "Bongard-RWR"),
    }


@hookimpl
def ctx_trainers() -> dict[str, Factory]:
    mimic = "ctx_core.mimic.trainer:MimicTrainer"
    return {
        "contrastive": lazy("ctx_core.encoders.contrastive:ContrastiveTrainer", "An encoder, by the contrastive loss"),
        "pmf": lazy("ctx_core.encoders.pmf:PMFTrainer", "Fine-tunes a pretrained encoder for prototypes"),
        "prototype_mimic": lazy(mimic, "A Transformer that predicts a privileged teacher's prototypes", "prototype"),
        "set_to_set": lazy(mimic, "The same Transformer, trained on the queries without a teacher", "set_to_set"),
        "svm_mimic": lazy(mimic, "A Transformer that predicts a privileged teacher's hyperplane", "svm"),
    }
