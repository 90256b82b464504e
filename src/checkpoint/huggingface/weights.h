// Reads a Hugging Face folder's tensors, and renames them to ours and back.
#pragma once

#include <map>
#include <string>

#include "onmt/checkpoint/checkpoint.h"
#include "onmt/model/tensor_names.h"
#include "text/codec/model_folder.h"

namespace onmt {

// What a family calls the tensors of one model.
struct TensorNames {
  // Ours to theirs, without ".weight" and ".bias": every projection, norm and position table.
  std::map<std::string, std::string> modules;
  // The token tables. A file may hold a tied one under any or all of its names.
  std::string shared_table, encoder_table, decoder_table, output_table;
  std::string output_bias;  // [1, tokens]; empty if the family has none
  Words unused;             // parts of the names of tensors that files hold to no purpose

  Words tables() const { return {shared_table, encoder_table, decoder_table, output_table}; }
};

// Those of one .safetensors or PyTorch file.
TensorMap file_tensors(const std::string& path);
// The floating-point tensors in `subfolder` ("" for none), mapped from model.safetensors or
// pytorch_model.bin, or from the shards that an index of that name lists.
TensorMap folder_tensors(const ModelFolder& folder, const std::string& subfolder = "");
const HostTensor& required_tensor(const TensorMap& tensors, const std::string& name);

// The rows of the first of these tables that the files hold. Warns if config.json disagrees.
int table_rows(const ModelFolder& folder, const TensorMap& tensors, const Words& tables,
               const std::string& size_key = "vocab_size");
// Whether the files hold an output table that differs from the decoder's embedding.
bool has_own_output_table(const TensorMap& tensors, const TensorNames& names);

// All of the model's weights under our names. Throws UserError for one that is missing or has
// another shape than config.json implies, and warns of tensors that are left over.
TensorMap our_weights(const ModelFolder& folder, const TensorMap& tensors, const ModelConfig& model,
                      const TensorNames& names);
TensorMap their_weights(const Checkpoint& checkpoint, const TensorNames& names);

}  // namespace onmt
