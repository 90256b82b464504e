// Questions about files and folders.
#pragma once

#include <string>
#include <vector>

namespace onmt {

bool path_exists(const std::string& path);
bool is_file(const std::string& path);
bool is_folder(const std::string& path);
// A pipe, a device, or a name for a descriptor that the shell has opened, such as /dev/stdout.
bool is_stream(const std::string& path);
bool is_same_file(const std::string& left, const std::string& right);

// "." for a bare name.
std::string folder_of(const std::string& path);
// The names in `folder`, sorted; none if it cannot be read.
std::vector<std::string> list_folder(const std::string& folder);
// Creates `folder` and its parents where they are missing. Throws UserError.
void make_folder(const std::string& folder);

// The folder that holds `path`, or else the one in which the missing folders would be made. It may
// turn out to be a file.
std::string nearest_existing_folder(const std::string& path);
// What would prevent making the file `path` and its missing folders; empty if nothing would.
std::string why_not_creatable(const std::string& path);

// Throws UserError if the file is what Git leaves in place of a large file that was not fetched.
void refuse_lfs_pointer(const std::string& path);

// The message of `errno`.
std::string system_reason();

}  // namespace onmt
