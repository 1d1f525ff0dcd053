import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.jpmml.evaluator.*;
import org.jpmml.model.metro.MetroJAXBSerializer;
import org.jpmml.python.JoblibUnpickler;
import org.jpmml.python.StorageUtil;
import org.jpmml.sklearn.EncodableUtil;
import org.jpmml.sklearn.SkLearnUtil;

/** Exports, scores and times models with JPMML. Each line of input is a request in JSON, and gets one line back. */
public class Jpmml {
    record Request(String action, String model, String pickle, List<Map<String, Object>> rows, double seconds) {}

    public static void main(String[] arguments) throws Exception {
        java.util.logging.LogManager.getLogManager().reset();
        Gson json = new GsonBuilder().serializeNulls().serializeSpecialFloatingPointValues().create();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream output = new PrintStream(System.out, true, StandardCharsets.UTF_8);
        for (String line; (line = input.readLine()) != null; ) {
            Request request = json.fromJson(line, Request.class);
            try {
                Object result = switch (request.action) {
                    case "export" -> export(request);
                    case "score" -> score(request);
                    default -> time(request);
                };
                output.println(json.toJson(Map.of("result", result)));
            } catch (Exception failure) {
                output.println(json.toJson(Map.of("failure", failure + " " + failure.getCause())));
            }
        }
    }

    static Object export(Request request) throws Exception {
        SkLearnUtil.initOnce();
        try (var storage = StorageUtil.createStorage(new File(request.pickle));
                var file = new FileOutputStream(request.model)) {
            var estimator = EncodableUtil.toEncodable(new JoblibUnpickler().load(storage));
            new MetroJAXBSerializer().serializePretty(EncodableUtil.encodePMML(estimator), file);
        }
        return request.model;
    }

    /** For each row its results, or the name of the exception that it caused. */
    static Object score(Request request) throws Exception {
        Evaluator evaluator = load(request);
        List<Object> results = new ArrayList<>();
        for (Map<String, Object> row : request.rows) {
            try {
                Map<String, Object> result = new LinkedHashMap<>();
                evaluator.evaluate(row).forEach((name, value) -> result.put(name, plain(EvaluatorUtil.decode(value))));
                results.add(result);
            } catch (RuntimeException failure) {
                results.add(failure.getClass().getSimpleName());
            }
        }
        return results;
    }

    /** Seconds a row, in the fastest pass over the rows; the earlier passes warm the compiler up. */
    static Object time(Request request) throws Exception {
        Evaluator evaluator = load(request);
        double best = Double.MAX_VALUE;
        for (long end = System.nanoTime() + (long) (request.seconds * 1e9); System.nanoTime() < end; ) {
            long start = System.nanoTime();
            for (Map<String, Object> row : request.rows) {
                EvaluatorUtil.decodeAll(evaluator.evaluate(row));
            }
            best = Math.min(best, (System.nanoTime() - start) / 1e9 / request.rows.size());
        }
        return best;
    }

    static Evaluator load(Request request) throws Exception {
        return new LoadingModelEvaluatorBuilder().setCheckSchema(false).load(new File(request.model)).build();
    }

    static Object plain(Object value) {
        if (value instanceof Float number) return number.doubleValue();
        boolean fitsJson = value == null || value instanceof Number || value instanceof Boolean || value instanceof Collection;
        return fitsJson ? value : value.toString();
    }
}
