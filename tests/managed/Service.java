import java.nio.charset.StandardCharsets;
import java.util.*;
import javax.security.auth.callback.Callback;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.*;
import org.apache.kafka.common.security.oauthbearer.internals.secured.BasicOAuthBearerToken;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Plug-ins that make Apache Kafka as particular as a managed service. */
public class Service {
    /** A topic's prefix chooses what is refused. */
    public static class Policy implements CreateTopicPolicy {
        static final Set<String> FEW =
            Set.of("cleanup.policy", "max.message.bytes", "message.timestamp.type", "retention.ms");

        public void validate(RequestMetadata request) {
            String topic = request.topic();
            if (topic.startsWith("__")) return;
            long largest = topic.startsWith("small") ? 1 << 20 : 8 << 20;
            request.configs().forEach((name, value) -> {
                if (topic.startsWith("curt") && !FEW.contains(name)) throw new PolicyViolationException("Not allowed.");
                if (name.equals("unclean.leader.election.enable")
                    || name.equals("segment.bytes") && Long.parseLong(value) < 50 << 20
                    || name.equals("segment.ms") && Long.parseLong(value) < 4 * 3_600_000
                    || name.equals("max.message.bytes") && Long.parseLong(value) > largest)
                    throw new PolicyViolationException("'" + name + "' may not be " + value + ".");
            });
        }

        public void configure(Map<String, ?> settings) {}

        public void close() {}
    }

    /** Admits a token that has the form of MSK's, for the tests' made-up key. It checks no signature. */
    public static class Iam implements AuthenticateCallbackHandler {
        public void handle(Callback[] callbacks) {
            for (Callback each : callbacks) {
                if (!(each instanceof OAuthBearerValidatorCallback login)) continue;
                String url = new String(Base64.getUrlDecoder().decode(login.tokenValue()), StandardCharsets.UTF_8);
                long now = System.currentTimeMillis();
                if (url.contains("Action=kafka-cluster%3AConnect") && url.matches(".*Credential=MADEUP%2F\\d+%2Feu-west-1%2F.*"))
                    login.token(new BasicOAuthBearerToken(login.tokenValue(), Set.of(), now + 900_000, "iam", now));
                else login.error("invalid_token", null, null);
            }
        }

        public void configure(Map<String, ?> settings, String mechanism, List<AppConfigurationEntry> entries) {}

        public void close() {}
    }
}
