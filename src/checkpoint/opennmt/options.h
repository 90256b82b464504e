// Between our options and those in an OpenNMT-py checkpoint.
#pragma once

#include "checkpoint/value.h"
#include "onmt/checkpoint/checkpoint.h"

// Between our options and the argparse.Namespace in an OpenNMT-py checkpoint.
namespace onmt {

// The attributes that are scalars or lists of scalars. Throws Malformed, naming the option, if they
// describe a model that this program cannot run.
OptionValues options_from_namespace(const Value& opt);

// `weights` settles what older releases did not record. The vocabulary sizes are left at zero.
ModelConfig model_from_options(const OptionValues& options, const TensorMap& weights);

// What OpenNMT-py needs to rebuild the model and its optimiser.
Value namespace_of(const Checkpoint& checkpoint);

}  // namespace onmt
