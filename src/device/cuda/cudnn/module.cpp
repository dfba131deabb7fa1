#include "device/cuda/cudnn/module.h"

#include <cudnn_frontend.h>
#include <dlfcn.h>
#include <filesystem>

// The frontend finds cuDNN's functions through this.
void *cudnn_frontend::cudnn_dlhandle;

namespace {

namespace frontend = cudnn_frontend;
using frontend::graph::Graph;
using Tensor = std::shared_ptr<frontend::graph::Tensor_attributes>;

// ---- Errors, which are exceptions up to the module's table ----

void require(frontend::error_t error, const std::string &call) {
    if (error.is_bad())
        throw std::runtime_error(call + " failed: " + error.get_message());
}

void require(cudnnStatus_t code, const std::string &call) {
    if (code != CUDNN_STATUS_SUCCESS)
        throw std::runtime_error(call + " failed: " + frontend::detail::get_error_string(code));
}

template <class Body> auto attempt(stc_cudnn_problem *out_problem, Body body) -> decltype(body()) {
    try {
        return body();
    } catch (const std::exception &error) {
        snprintf(out_problem->text, sizeof out_problem->text, "%s", error.what());
        return {};
    }
}

// ---- Loading ----

void *load(const std::string &file) {
    void *library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!library)
        throw std::runtime_error(dlerror());
    return library;
}

// NVRTC asks for this by name alone when it first compiles. Where the loader's path lacks its
// folder, as with NVIDIA's packages from PyPI, it then compiles nothing, and cuDNN has no plan.
void load_builtins(void *nvrtc) {
    auto get_version = reinterpret_cast<int (*)(int *, int *)>(dlsym(nvrtc, "nvrtcVersion"));
    int major = 0, minor = 0;
    Dl_info found;
    if (!get_version || get_version(&major, &minor) != 0 ||
        !dladdr(reinterpret_cast<void *>(get_version), &found))
        throw std::runtime_error("NVRTC does not tell its version");
    auto name = "libnvrtc-builtins.so." + std::to_string(major) + "." + std::to_string(minor);
    // If it lies elsewhere, NVRTC's own search is all that could find it.
    dlopen(std::filesystem::path(found.dli_fname).replace_filename(name).c_str(),
           RTLD_NOW | RTLD_LOCAL);
}

// cuDNN and the frontend ask for the first two by name alone. They are loaded from here, so that
// this module's run path is searched too.
void load_libraries() {
    static std::once_flag once;
    std::call_once(once, [] {
        std::string toolkit = std::to_string(CUDART_VERSION / 1000);
        load("libcudart.so." + toolkit);
        load_builtins(load("libnvrtc.so." + toolkit));
        frontend::cudnn_dlhandle = load("libcudnn.so." + std::to_string(CUDNN_MAJOR));
    });
}

// ---- Graphs ----

int64_t uid_of(int operand) {
    return operand + 1;
}

// cuDNN's axes are (rows, heads, positions, head_size), in whatever order they are stored.
Tensor lay_out(Tensor tensor, const stc_cudnn_shape &s, stc_cudnn_operand operand) {
    tensor->set_uid(uid_of(operand));
    if (operand == STC_CUDNN_LOG_SUM_EXP) {
        tensor->set_data_type(frontend::DataType_t::FLOAT)
            .set_dim({s.rows, s.heads, s.queries, 1})
            .set_stride({s.heads * s.queries, s.ragged ? 1 : s.queries, s.ragged ? s.heads : 1, 1});
        return tensor;
    }
    if (operand == STC_CUDNN_QUERY_LENGTHS || operand == STC_CUDNN_SOURCE_LENGTHS) {
        tensor->set_data_type(frontend::DataType_t::INT32)
            .set_dim({s.rows, 1, 1, 1})
            .set_stride({1, 1, 1, 1});
        return tensor;
    }
    if (operand >= STC_CUDNN_QUERY_OFFSETS) {
        tensor->set_data_type(frontend::DataType_t::INT64)
            .set_dim({s.rows + 1, 1, 1, 1})
            .set_stride({1, 1, 1, 1});
        return tensor;
    }
    bool is_query = operand == STC_CUDNN_QUERY || operand == STC_CUDNN_DQUERY;
    bool is_output = operand == STC_CUDNN_OUTPUT || operand == STC_CUDNN_DOUTPUT;
    int64_t heads = is_query || is_output ? s.heads : s.key_heads;
    int64_t positions = is_query || is_output ? s.queries : s.sources;
    int64_t key_stride = operand >= STC_CUDNN_DKEY ? s.dkey_stride : s.key_stride;
    int64_t stride = is_query ? s.query_stride : is_output ? s.output_stride : key_stride;
    tensor->set_dim({s.rows, heads, positions, s.head_size})
        .set_stride({positions * stride, s.head_size, stride, 1});
    return tensor;
}

void describe(Graph &graph, const stc_cudnn_shape &s) {
    graph.set_io_data_type(s.bf16 ? frontend::DataType_t::BFLOAT16 : frontend::DataType_t::HALF)
        .set_intermediate_data_type(frontend::DataType_t::FLOAT)
        .set_compute_data_type(frontend::DataType_t::FLOAT);
    Tensor inputs[STC_CUDNN_OPERANDS];
    auto input = [&](stc_cudnn_operand operand) {
        auto name = "operand " + std::to_string(operand);
        if (!inputs[operand])
            inputs[operand] = lay_out(
                graph.tensor(frontend::graph::Tensor_attributes().set_name(name)), s, operand);
        return inputs[operand];
    };
    auto with_offsets = [&](Tensor tensor, stc_cudnn_operand operand) {
        if (s.ragged)
            tensor->set_ragged_offset(input(stc_cudnn_operand(STC_CUDNN_QUERY_OFFSETS + operand)));
        return tensor;
    };
    auto by_token = [&](stc_cudnn_operand operand) {
        return with_offsets(input(operand), operand);
    };
    auto output = [&](const Tensor &tensor, stc_cudnn_operand operand) {
        with_offsets(lay_out(tensor, s, operand), operand)->set_output(true);
    };
    auto set_scores = [&](auto &options) {
        options.set_causal_mask(s.causal).set_attn_scale(s.scale);
        if (s.window) // the left bound counts the query's own place, and the right one does not
            options.set_diagonal_band_left_bound(int(s.window))
                .set_diagonal_band_right_bound(s.causal ? 0 : int(s.window) - 1);
        if (s.has_lengths)
            options.set_padding_mask(true)
                .set_seq_len_q(input(STC_CUDNN_QUERY_LENGTHS))
                .set_seq_len_kv(input(STC_CUDNN_SOURCE_LENGTHS));
    };
    Tensor query = by_token(STC_CUDNN_QUERY), key = by_token(STC_CUDNN_KEY),
           value = by_token(STC_CUDNN_VALUE);
    if (!s.gradient) {
        auto options = frontend::graph::SDPA_attributes().set_generate_stats(true);
        set_scores(options);
        auto [mixed, log_sum_exp] = graph.sdpa(query, key, value, options);
        output(mixed, STC_CUDNN_OUTPUT);
        output(log_sum_exp, STC_CUDNN_LOG_SUM_EXP);
        return;
    }
    auto options = frontend::graph::SDPA_backward_attributes().set_deterministic_algorithm(true);
    set_scores(options);
    auto [dquery, dkey, dvalue] =
        graph.sdpa_backward(query, key, value, input(STC_CUDNN_OUTPUT), input(STC_CUDNN_DOUTPUT),
                            input(STC_CUDNN_LOG_SUM_EXP), options);
    output(dquery, STC_CUDNN_DQUERY);
    output(dkey, STC_CUDNN_DKEY);
    output(dvalue, STC_CUDNN_DVALUE);
}

void build(Graph &graph, cudnnHandle_t handle, int64_t workspace_bytes) {
    require(graph.validate(), "validate");
    require(graph.build_operation_graph(handle), "build_operation_graph");
    require(graph.create_execution_plans({frontend::HeurMode_t::A}), "create_execution_plans");
    require(graph.check_support(handle), "check_support");
    require(graph.build_plans(handle), "build_plans");
    int64_t needed = 0;
    require(graph.get_workspace_size(needed), "get_workspace_size");
    if (needed > workspace_bytes)
        throw std::runtime_error("it needs " + std::to_string(needed) +
                                 " bytes of workspace, and " + std::to_string(workspace_bytes) +
                                 " were planned");
}

// ---- The table ----

cudnnHandle_t on_stream(void *handle, void *stream) {
    require(frontend::detail::set_stream(cudnnHandle_t(handle), cudaStream_t(stream)),
            "cudnnSetStream");
    return cudnnHandle_t(handle);
}

void *open_handle(stc_cudnn_problem *out_problem) {
    return attempt(out_problem, []() -> void * {
        load_libraries();
        cudnnHandle_t handle = nullptr;
        require(frontend::detail::create_handle(&handle), "cudnnCreate");
        return handle;
    });
}

void close_handle(void *handle) {
    stc_cudnn_problem ignored;
    attempt(&ignored, [&] { return frontend::detail::destroy_handle(cudnnHandle_t(handle)); });
}

bool check(const stc_cudnn_shape *shape, int capability, stc_cudnn_problem *out_problem) {
    return attempt(out_problem, [&] {
        load_libraries();
        Graph graph;
        graph.set_sm_version(capability);
        describe(graph, *shape);
        require(graph.validate(), "validate");
        return true;
    });
}

void *make_plan(void *handle, const stc_cudnn_shape *shape, int64_t workspace_bytes,
                void *idle_stream, stc_cudnn_problem *out_problem) {
    return attempt(out_problem, [&]() -> void * {
        auto plan = std::make_unique<Graph>();
        describe(*plan, *shape);
        build(*plan, on_stream(handle, idle_stream), workspace_bytes);
        return plan.release();
    });
}

void discard(void *plan) {
    delete static_cast<Graph *>(plan);
}

bool run(void *handle, void *plan, void *const operands[], void *workspace, void *stream,
         stc_cudnn_problem *out_problem) {
    return attempt(out_problem, [&] {
        const Graph &graph = *static_cast<Graph *>(plan);
        std::unordered_map<int64_t, void *> addresses;
        for (int operand = 0; operand < STC_CUDNN_OPERANDS; operand++)
            if (operands[operand])
                addresses[uid_of(operand)] = operands[operand];
        require(graph.execute(on_stream(handle, stream), addresses, workspace),
                "cudnnBackendExecute");
        return true;
    });
}

} // namespace

const stc_cudnn_module stc_cudnn_functions = {open_handle, close_handle, check,
                                              make_plan,   discard,      run};
