"""Kernel ridge, as ridge on the columns `k(x, zⱼ)` with the penalty `α c'Kc`.

In this package a kernel is the function k. The zⱼ are the landmarks, and K is their kernel matrix.
In an exact fit every training row is a landmark; the Nyström method takes a sample.
"""
