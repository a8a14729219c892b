"""What the name of a file or folder says about it. Letter case never matters."""

import os
import re


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


DEVELOPED = _suffixes("heic heif hif jfif jpe jpeg jpg mpo")  # what a camera writes beside a RAW file
RAW = _suffixes("3fr arw cr2 cr3 crw dcr dng erf fff iiq kdc mef mos mrw nef nrw orf pef raf raw rw2 rwl sr2 srf srw")
READ = DEVELOPED | RAW | _suffixes("apng avif bmp gif jxl pbm pfm pgm png pnm ppm tif tiff webp")
VIDEOS = _suffixes(
    "360 3g2 3gp asf avi braw crm divx dv flv hevc insv m2t m2ts m2v m4v mjpeg mjpg mkv mov mp4 mpe mpeg mpg mts mxf "
    "ogv qt r3d rm rmvb tod vob webm wmv"
)
OTHER_PICTURES = _suffixes(
    "afphoto ari avifs bay bpg cap dcm dds dib dpx eip emf exr fit fits flif gpr hdp hdr heics icns ico insp j2c j2k "
    "jls jng jp2 jpf jps jpx jxr k25 kra mdc ora ori pam pcd pct pcx pict psb psd ptx pxr qoi ras rwz sgi svg svgz "
    "tga wbmp wdp wmf x3f xcf"
)

# Only names that nobody gives to a folder of their own: `Trash`, `Thumbnails` and `recycled` may be classes.
_HOUSEKEEPING = re.compile(
    r"""
    @eadir | @tmp | @sharebin | @sharesnap | @syno\w+ | \#syno\w+ | \#recycle | \#snapshot  # Synology
    | @recycle | @recently-snapshot | @__thumb | @thumbnail | @transcode                    # QNAP
    | ~snapshot | ~snapsht | @gmt-[\d.-]+ | network\ (trash\ folder|recycle\ bin)           # other file servers
    | files_trashbin | files_versions | appdata_oc\w{10}                                    # Nextcloud
    | \$recycle\.bin | s-1-5-21(-\d+)+ | system\ volume\ information | found\.\d{3}         # Windows
    | __macosx | backups\.backupdb | temporary\ items | lost\+found                         # macOS, Linux
    | .+\.(lrdata|lrcat-data) | ipod\ photo\ cache | \[originals\] | thmbnl | avchdtn       # photo managers, cameras
    """,
    re.IGNORECASE | re.VERBOSE,
)
_LIBRARIES = _suffixes("aplibrary cocatalog migratedaplibrary migratedphotolibrary photolibrary photoslibrary")
_MARKERS = {"cache": "CACHEDIR.TAG", "encoded-video": ".immich", "thumbs": ".immich"}


def suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def is_video(name: str) -> bool:
    return suffix(name) in VIDEOS


def shot(name: str) -> str:
    """Equal for the files of one exposure: `a.NEF`, `A.jpg`, `a.nef.jpg` and a Pixel's `a.RAW-01.COVER.jpg`."""
    stem = name.rpartition(".")[0].lower()
    return stem.rpartition(".")[0] if suffix(stem) in RAW else re.sub(r"\.raw-\d\d\..*", "", stem)


def is_housekeeping(parent: str, name: str) -> bool:
    """Whether a NAS, an operating system or a photo manager keeps this folder for itself."""
    if suffix(os.path.abspath(parent)) in _LIBRARIES:
        return name.lower() not in ("masters", "originals")
    if marker := _MARKERS.get(name.lower()):
        return os.path.exists(os.path.join(parent, name, marker))
    return bool(_HOUSEKEEPING.fullmatch(name))
