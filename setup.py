from setuptools import find_packages, setup

setup(
    packages=[*find_packages(include=["diagcfm*"]), "diagcfm.kernels"],
    package_dir={"diagcfm": "diagcfm", "diagcfm.kernels": "kernels"},
)
