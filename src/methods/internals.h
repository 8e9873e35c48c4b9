// The public interface of a method, with the private parts that the built-in ones use too.
#pragma once

#include "generators/generator.h"
#include "graph/options.h"
#include "medley/method.h"
#include "model/pretrained.h"
#include "train/evaluate.h"
#include "train/feature_map.h"
#include "train/loop.h"
