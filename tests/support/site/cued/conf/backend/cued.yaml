runtime: cued
